// Infers the types of all tensors of a very large graph. ONNX Runtime tells only those of a graph's
// outputs, and its time grows with the number of nodes times the number of outputs. So it is shown
// the graph one slice of nodes after another, each with the types that the earlier ones gave.
#pragma once

#include "backends/onnxruntime/library.h"
#include "onnx/model.h"
#include "onnx/onnx_model.h"

namespace parapipe::ort {

inline constexpr int kNodesInASlice = 500;

/// The types of all results of nodes that are tensors of numbers. A size is left open if it follows
/// from values that an earlier slice computes. Throws RunError if a slice does not load.
FixedTypes infer_in_slices(const Library& library, const OnnxModel& model);

}  // namespace parapipe::ort
