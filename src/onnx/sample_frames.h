#pragma once

#include <vector>

#include "formats/plan_scope.h"
#include "onnx/model.h"

namespace parapipe {

/// Up to `most` frames from `input`. If that is empty: `random_count` different seeded ones, sized
/// by `shapes` where the model leaves sizes open.
std::vector<Frame> sample_frames(const Model& model, const Path& input, const InputShapes& shapes,
                                 int most, int random_count);

}  // namespace parapipe
