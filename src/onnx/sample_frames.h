// Chooses the frames with which a model is profiled, checked and timed.
#pragma once

#include <vector>

#include "formats/plan_scope.h"
#include "onnx/model.h"

namespace parapipe {

/// Returns up to `most` frames from the path `input`. If that path is empty, returns `random_count`
/// different random frames instead, which take their open sizes from `shapes`.
std::vector<Frame> sample_frames(const Model& model, const Path& input, const InputShapes& shapes,
                                 int most, int random_count);

}  // namespace parapipe
