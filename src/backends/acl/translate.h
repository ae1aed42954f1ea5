// Translates an ONNX piece into the simple list of layers that the Arm Compute Library module runs.
// The translation itself does not use the library.
#pragma once

#include "backends/acl/network.h"
#include "onnx/onnx_model.h"

namespace parapipe::acl {

/// Returns the piece as a list of layers. Batch normalisation, constant scales and offsets, Relu
/// and Clip are folded into the convolution before them. Throws a RunError that names the node if
/// the piece has one that is not supported.
Network translate(const OnnxModel& piece);

}  // namespace parapipe::acl
