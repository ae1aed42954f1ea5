// Chooses the frames with which a model is profiled, checked and timed.
#pragma once

#include <vector>

#include "formats/plan_scope.h"
#include "frames/pixels.h"
#include "onnx/model.h"

namespace parapipe {

/// The frames that the user has given, in files or in memory.
struct GivenFrames {
  Path path;
  Pixels pixels;
  /// A tensor with no name is for the model's only input.
  std::vector<Frame> in_memory;

  bool empty() const { return path.empty() && in_memory.empty(); }
};

/// Returns up to `most` of the given frames. If there are none, returns `random_count` different
/// random frames instead, which take their open sizes from `shapes`.
std::vector<Frame> sample_frames(const Model& model, const GivenFrames& given,
                                 const InputShapes& shapes, int most, int random_count);

}  // namespace parapipe
