// Lets images pass between ONNX Runtime and another engine in the blocked layout, with no copy.
//
// ONNX Runtime's optimiser takes a graph's inputs and outputs to be NCHW. It converts an input only
// in front of a convolution or a pool, so an Add or a Concat of inputs would stay in the slow
// layout. Each such input therefore gets a marker in front of all its readers: a MaxPool of one
// pixel, which changes nothing but is moved to the blocked layout. Afterwards the marker is
// removed, and each port's name is given to its blocked form.
#pragma once

#include <string>
#include <vector>

#include "onnx/onnx_model.h"

namespace parapipe::ort {

/// Call it before the optimiser runs. Each of `ports` is an input or an output of the graph, and is
/// a float32 image with whole blocks of channels.
void mark_blocked_inputs(onnx::GraphProto& graph, const std::vector<std::string>& ports);

/// Call it on the optimised graph, and sort that afterwards. Returns the inputs that are blocked
/// now. All the outputs among `ports` are.
std::vector<std::string> make_ports_blocked(onnx::ModelProto& proto,
                                            const std::vector<std::string>& ports);

}  // namespace parapipe::ort
