#include "onnx/sample_frames.h"

#include "onnx/frame_files.h"
#include "onnx/made_up_frames.h"

namespace parapipe {
namespace {

/// A random integer is 0 or 1, so only its lowest byte has to change.
void turn_zeros_into_ones(const Tensor& integers) {
  auto* const bytes = static_cast<char*>(integers.data());
  for (size_t i = 0; i < integers.byte_size(); i += byte_size(integers.type(), {})) bytes[i] = 1;
}

}  // namespace

std::vector<Frame> sample_frames(const Model& model, const Path& input, const InputShapes& shapes,
                                 int most, int random_count) {
  std::vector<Frame> frames;
  if (input.empty()) {
    const std::set<std::string> divisors = inputs_that_are_divisors(model);
    for (int seed = 0; seed < random_count; ++seed) {
      const Frame& frame = frames.emplace_back(random_frame(model.inputs, shapes, seed));
      for (const std::string& name : divisors) turn_zeros_into_ones(frame.at(name));
    }
    return frames;
  }
  const FrameFiles files(input, model);
  for (int i = 0; i < std::min(most, files.count()); ++i) frames.push_back(files.read(i));
  return frames;
}

}  // namespace parapipe
