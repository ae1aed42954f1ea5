#pragma once

#include "backends/acl/network.h"
#include "onnx/onnx_model.h"

namespace parapipe::acl {

/// A piece as layers, with batch norms, scales and rectifiers folded into those before them.
/// Throws RunError, naming the node, for what it does not cover.
Network translate(const OnnxModel& piece);

}  // namespace parapipe::acl
