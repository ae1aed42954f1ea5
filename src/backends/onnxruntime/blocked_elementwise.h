// Keeps tensors in ONNX Runtime's blocked layout (see blocked_graph.h) across elementwise nodes.
//
// The optimiser converts a tensor back to NCHW for every activation that it cannot fuse, such as
// SiLU, and for squeeze-and-excitation blocks. In mobile networks those copies take up to a quarter
// of the time. An elementwise node works equally well in any layout, so this rewrite gives it the
// blocked tensors directly.
#pragma once

#include "backends/onnxruntime/library.h"
#include "onnx/onnx_model.h"

namespace parapipe::ort {

/// Rewrites a model that ONNX Runtime has optimised. Every tensor that is not blocked keeps its
/// name and its values. The graph is left unsorted and with dead nodes, so normalise() it
/// afterwards.
void keep_elementwise_blocked(const Library& library, OnnxModel& model);

}  // namespace parapipe::ort
