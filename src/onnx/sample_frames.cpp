#include "onnx/sample_frames.h"

#include "onnx/frame_files.h"

namespace parapipe {

std::vector<Frame> sample_frames(const Model& model, const Path& input, const InputShapes& shapes,
                                 int most, int random_count) {
  std::vector<Frame> frames;
  if (input.empty()) {
    for (int seed = 0; seed < random_count; ++seed) {
      frames.push_back(random_frame(model.inputs, shapes, seed));
    }
    return frames;
  }
  const FrameFiles files(input, model);
  for (int i = 0; i < std::min(most, files.count()); ++i) frames.push_back(files.read(i));
  return frames;
}

}  // namespace parapipe
