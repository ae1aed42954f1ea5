// Checks a model's graph, and removes the variations between exporters that later code would
// otherwise have to allow for.
#pragma once

#include "onnx/onnx_model.h"

namespace parapipe {

/// Older versions of the format require every initializer to be listed as an input.
inline constexpr int64_t kFirstIrWithUnlistedInitializers = 4;

/// Brings a model into the form that the rest of the code assumes, without changing its results.
/// Afterwards the nodes are in topological order and have unique names, every node and initializer
/// contributes to an output, and no initializer is also listed as an input. Throws InputError if
/// the graph has a cycle, reads a tensor that nothing produces, or has a stride or group below 1.
void normalise(OnnxModel& model);

}  // namespace parapipe
