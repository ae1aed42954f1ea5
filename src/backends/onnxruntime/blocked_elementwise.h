// ONNX Runtime leaves its blocked layout for each activation that it cannot fuse, such as SiLU, and
// for squeeze-and-excitation. In mobile networks those copies take up to a quarter of the time. But
// an elementwise node does not mind the layout, so here it is given the blocked tensors.
#pragma once

#include "backends/onnxruntime/library.h"
#include "onnx/onnx_model.h"

namespace parapipe::ort {

/// For an optimised model. Every tensor that is not blocked keeps its name and its values. It
/// leaves dead nodes behind, and the nodes out of order.
void keep_elementwise_blocked(const Library& library, OnnxModel& model);

}  // namespace parapipe::ort
