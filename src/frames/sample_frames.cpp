#include "frames/sample_frames.h"

#include "base/text.h"
#include "frames/frame_files.h"
#include "onnx/made_up_frames.h"

namespace parapipe {
namespace {

/// A random integer is 0 or 1, so only its lowest byte has to change.
void turn_zeros_into_ones(const Tensor& integers) {
  auto* const bytes = static_cast<char*>(integers.data());
  for (size_t i = 0; i < integers.byte_size(); i += byte_size(integers.type(), {})) bytes[i] = 1;
}

Frame checked(Frame frame, const Model& model) {
  if (auto unnamed = frame.extract("")) {
    if (model.inputs.size() != 1) {
      refuse("it is one array, but the model's inputs are {}; give an array for each name",
             quoted_list(names_of(model.inputs)));
    }
    frame[model.inputs.front().name] = unnamed.mapped();
  }
  check_frame(frame, model.inputs, model.inputs_with_defaults);
  return frame;
}

}  // namespace

std::vector<Frame> sample_frames(const Model& model, const GivenFrames& given,
                                 const InputShapes& shapes, int most, int random_count) {
  if (given.path.empty()) require_no_scaling(given.pixels);

  std::vector<Frame> frames;
  for (int i = 0; i < std::min(most, isize(given.in_memory)); ++i) {
    frames.push_back(naming_errors(fmt::format("frame {}", i),
                                   [&] { return checked(given.in_memory[i], model); }));
  }
  if (!frames.empty()) return frames;

  if (given.empty()) {
    const std::set<std::string> divisors = inputs_that_are_divisors(model);
    for (int seed = 0; seed < random_count; ++seed) {
      const Frame& frame = frames.emplace_back(random_frame(model.inputs, shapes, seed));
      for (const std::string& name : divisors) turn_zeros_into_ones(frame.at(name));
    }
    return frames;
  }
  const FrameFiles files(given.path, model, given.pixels);
  for (int i = 0; i < std::min(most, files.count()); ++i) frames.push_back(files.read(i));
  return frames;
}

}  // namespace parapipe
