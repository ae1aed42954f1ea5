#pragma once

#include "onnx/onnx_model.h"

namespace parapipe {

/// Brings a model into the form that the rest of the code assumes, without changing its results:
/// nodes are sorted and have unique names, nothing is dead, and no initializer is also an input.
/// Throws InputError for a cycle or a tensor that nothing makes.
void normalise(OnnxModel& model);

}  // namespace parapipe
