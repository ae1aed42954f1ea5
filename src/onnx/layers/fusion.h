// Merges neighbouring layers, so that an engine makes fewer passes over its tensors.
#pragma once

#include "onnx/layers/network.h"

namespace parapipe::layers {

/// Makes three kinds of change, none of which alters the results by more than rounding.
///
/// - An activation that an exporter spelt as x * gate(x) becomes one layer.
/// - A scale or a shift of each channel goes into the weights and the bias of the layer before it.
/// - An activation becomes the last step of the layer before it.
void fuse_layers(Network& network);

}  // namespace parapipe::layers
