// Translates a piece from ONNX into layers. The backends of ncnn and Arm Compute Library share it.
//
// Each node becomes one layer or a few, by the rules in window_layers.cpp, arithmetic_layers.cpp
// and shape_layers.cpp. fusion.h then merges neighbouring layers. A backend checks afterwards
// whether its engine has a kernel for each of them.
#pragma once

#include "onnx/layers/network.h"
#include "onnx/onnx_model.h"

namespace parapipe::layers {

/// The piece's inputs must have fixed sizes, and all its constants must be initializers. Throws
/// RunError, naming the node, for anything that the layers cannot express exactly.
Network translate(const OnnxModel& piece);

}  // namespace parapipe::layers
