#include "onnx/sized_graph.h"

#include "onnx/nodes.h"

namespace parapipe {
namespace {

/// Removes the types that shape inference may have got wrong, and adds those of the model's inputs.
FixedTypes trusted_types(FixedTypes types, const Model& model) {
  for (const std::string& tensor : tensors_of_unsure_size(model.onnx->proto.graph())) {
    types.erase(tensor);
  }
  for (const Port& port : model.inputs) {
    types[port.name] = {port.type, port.sizes()};
  }
  return types;
}

/// Replaces each Shape node whose input has a fixed size with a Constant that holds its result.
OnnxModel with_shapes_as_constants(OnnxModel model, const FixedTypes& types) {
  for (onnx::NodeProto& node : *model.proto.mutable_graph()->mutable_node()) {
    if (!is_standard(node, "Shape")) continue;
    const auto found = types.find(node.input(0));
    if (found == types.end()) continue;
    const Shape& shape = found->second.shape;
    if (shape.empty() || contains(shape, -1)) continue;

    const int64_t rank = isize(shape);
    const auto position = [&](const char* name, int64_t absent) {
      const int64_t given = integer_attribute(node, name, absent);
      return std::clamp<int64_t>(given < 0 ? given + rank : given, 0, rank);
    };
    const int64_t start = position("start", 0);
    const Shape sizes(shape.begin() + start,
                      shape.begin() + std::max(start, position("end", rank)));

    node.set_op_type("Constant");
    node.clear_input();
    node.clear_attribute();
    *set_attribute(node, "value", onnx::AttributeProto::TENSOR).mutable_t() = integers("", sizes);
  }
  return model;
}

}  // namespace

SizedGraph::SizedGraph(const Model& model, FixedTypes types)
    : types_(trusted_types(std::move(types), model)),
      onnx(with_shapes_as_constants(*model.onnx, types_)),
      index(graph()),
      constant(find_constant_nodes(onnx.proto, index)),
      opset(default_opset(onnx.proto)) {
  for (const onnx::TensorProto& tensor : graph().initializer()) {
    initializers_[tensor.name()] = &tensor;
    if (find_dtype(tensor.data_type()) == nullptr) continue;
    types_[tensor.name()] = {DType{tensor.data_type()},
                             {tensor.dims().begin(), tensor.dims().end()}};
  }
}

const TensorType* SizedGraph::type(const std::string& tensor) const {
  const auto found = types_.find(tensor);
  if (found == types_.end() || (found->second.shape.empty() && !is_constant(tensor))) {
    return nullptr;
  }
  return &found->second;
}

bool SizedGraph::is_constant(const std::string& tensor) const {
  const int node = index.producer(tensor);
  return node == kNone ? initializers_.contains(tensor) : constant[node];
}

const onnx::NodeProto* SizedGraph::dequantizer_of(const std::string& tensor) const {
  const int node = index.producer(tensor);
  return node != kNone && is_dequantize(graph().node(node)) ? &graph().node(node) : nullptr;
}

std::optional<std::vector<double>> SizedGraph::values(const std::string& tensor) const {
  const auto found = initializers_.find(tensor);
  if (found == initializers_.end() || onnx.weights.contains(tensor) || type(tensor) == nullptr ||
      !is_arithmetic(type(tensor)->type)) {
    return std::nullopt;
  }
  const Tensor held = tensor_from_proto(*found->second);
  std::vector<double> all(held.size());
  for (size_t i = 0; i < all.size(); ++i) all[i] = element(held, i);
  return all;
}

}  // namespace parapipe
