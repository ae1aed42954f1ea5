// Rewrites a quantised model to compute its residual sums as an engine with fused kernels does.
#pragma once

#include "onnx/onnx_model.h"

namespace parapipe {

/// A quantised model rounds a convolution's result to integers before it adds that to a residual.
/// An engine that does both in one kernel, as OpenVINO does, only keeps the result within the
/// integers' range. This returns the model with those roundings left out. The new nodes come last,
/// so the graph must be sorted before it is run.
OnnxModel with_unrounded_sums(const OnnxModel& model);

}  // namespace parapipe
