// An ONNX model in memory, with its large weights outside the protobuf message. The message is
// then cheap to copy, cut and serialise, and the weights may pass protobuf's limit of 2 GB.
#pragma once

#include <onnx/onnx_pb.h>
#include <parapipe/tensor.h>

#include <functional>
#include <map>
#include <string>

#include "base/files.h"

namespace parapipe {

using TypeProtos = std::map<std::string, onnx::TypeProto>;

struct OnnxModel {
  onnx::ModelProto proto;
  /// The values of the main graph's initializers that `proto` marks as external, by name.
  std::map<std::string, Tensor> weights;
};

/// Reads a model and its external data, which it maps rather than copies where it can. Throws
/// InputError without the file's name.
OnnxModel read_onnx(const Path& path);

/// Moves large initializers out of `proto`. `folder` holds its external data.
OnnxModel separate_weights(onnx::ModelProto proto, const Path& folder);

/// The model with its weights inside. Throws RunError if it is then over the limit of 2 GB.
onnx::ModelProto self_contained(const OnnxModel& model);

/// A copy of the values held inside `proto`. Throws InputError.
Tensor tensor_from_proto(const onnx::TensorProto& proto);

/// Calls `visit` on each graph in the node's attributes, without descending further.
void for_each_subgraph(const onnx::NodeProto& node,
                       const std::function<void(const onnx::GraphProto&)>& visit);

/// Whether the node is this operator of the default domain.
bool is_standard(const onnx::NodeProto& node, std::string_view op_type);

}  // namespace parapipe
