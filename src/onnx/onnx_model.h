// An ONNX model in memory, with its large weights held outside the protobuf message. That makes the
// message cheap to copy, cut and serialise, and lets the weights exceed protobuf's limit of 2 GB.
#pragma once

#include <onnx/onnx_pb.h>
#include <parapipe/tensor.h>

#include <functional>
#include <map>
#include <string>

#include "base/files.h"

namespace parapipe {

/// The ONNX type of each tensor, by name.
using TypeProtos = std::map<std::string, onnx::TypeProto>;

/// A model and its weights. A copy shares the memory of the weights with the original.
struct OnnxModel {
  onnx::ModelProto proto;
  /// The values of the main graph's large initializers, by name. In `proto`, each of them is only a
  /// placeholder that is marked as external.
  std::map<std::string, Tensor> weights;
  /// The files of external data that it was read from.
  std::vector<Path> data_files;
};

/// Reads a model and its external data, which is mapped into memory instead of copied where
/// possible. Throws InputError, to which the caller should add the file's name.
OnnxModel read_onnx(const Path& path);

/// Moves the main graph's large initializers out of `proto`, and loads any other external data into
/// it. `folder` is where the files of external data are.
OnnxModel separate_weights(onnx::ModelProto proto, const Path& folder);

/// Returns a message with the weights copied back in, for saving or for an engine that needs them
/// there. Throws RunError if it would exceed the limit of 2 GB.
onnx::ModelProto self_contained(const OnnxModel& model);

/// Returns the model with an input in place of each large weight. Types seldom depend on the values
/// of those, so an engine can infer them from this model without copying any weights.
OnnxModel with_weights_as_inputs(const OnnxModel& model);

/// Returns a copy of the values that are stored inside `proto`. Throws InputError if they do not
/// match its type and shape.
Tensor tensor_from_proto(const onnx::TensorProto& proto);

/// Calls `visit` on each graph in the node's attributes, such as the body of a Loop. It does not
/// descend into the graphs nested in those.
void for_each_subgraph(const onnx::NodeProto& node,
                       const std::function<void(const onnx::GraphProto&)>& visit);

/// Returns whether the node has this type and belongs to ONNX's default domain.
bool is_standard(const onnx::NodeProto& node, std::string_view op_type);

}  // namespace parapipe
