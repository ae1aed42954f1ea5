#include "backends/onnxruntime/blocked_graph.h"

#include "backends/onnxruntime/session.h"
#include "onnx/nodes.h"

namespace parapipe::ort {

bool is_blocked(const onnx::NodeProto& node, std::string_view type) {
  return node.domain() == kBlockedDomain && node.op_type() == type &&
         integer_attribute(node, "channels_last", 0) == 0;
}

// ONNX Runtime has no call that gives the block size. But it pads the channels of a small image to
// one whole block, so the inferred shape of a ReorderInput reveals it.
int64_t block_size(const Library& library) {
  OnnxModel model;
  model.proto.set_ir_version(onnx::IR_VERSION_2019_1_22);
  onnx::OperatorSetIdProto& opset = *model.proto.add_opset_import();
  opset.set_domain(kBlockedDomain);
  opset.set_version(1);
  onnx::GraphProto& graph = *model.proto.mutable_graph();
  declare(*graph.add_input(), "x", {DType::kFloat32, {1, 4, 1, 1}});
  add_node(graph, "ReorderInput", {"x"}, "y").set_domain(kBlockedDomain);
  graph.add_output()->set_name("y");
  return Session(library, model, {.for_speed = false}).output_types().at("y").shape.at(1);
}

std::string Additions::constant(const Shape& values) {
  return (*graph_.add_initializer() = integers(name(), values)).name();
}

std::string Additions::reshaped(const std::string& tensor, const Shape& shape) {
  return add_node(graph_, "Reshape", {tensor, constant(shape)}, name()).output(0);
}

}  // namespace parapipe::ort
