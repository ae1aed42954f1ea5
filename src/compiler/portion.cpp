#include "compiler/portion.h"

#include <set>

#include "onnx/graph_index.h"
#include "onnx/nodes.h"
#include "onnx/normalise.h"

namespace parapipe {
namespace {

Port port_for(const std::string& name, const onnx::TypeProto& type) {
  const std::optional<TensorType> tensor = tensor_type_of(type);
  if (!tensor) fail("'{}' is not a tensor of numbers, so it cannot pass between engines", name);
  Port port{name, tensor->type};
  if (!type.tensor_type().has_shape()) return port;
  port.axes.emplace();
  for (const int64_t size : tensor->shape) port.axes->push_back({size});
  return port;
}

}  // namespace

Model portion_of(const Model& model, const std::vector<bool>& kept, bool keeps_loose_outputs,
                 const TypeProtos& types) {
  const onnx::GraphProto& whole = model.onnx->proto.graph();
  const GraphIndex index(whole);
  std::map<std::string, int> owners;  // by the name of a node
  for (int op = 0; op < isize(kept); ++op) {
    for (const int node : model.operators[op].nodes) owners[whole.node(node).name()] = op;
  }
  Model portion = model;
  portion.fixed_types = nullptr;
  std::erase_if(portion.outputs, [&](const std::string& tensor) {
    const int node = index.producer(tensor);
    const auto owner = node == kNone ? owners.end() : owners.find(whole.node(node).name());
    return owner == owners.end() ? !keeps_loose_outputs : !kept[owner->second];
  });
  std::set<std::string> arriving;
  for (const TensorEdge& edge : model.edges) {
    if (kept[edge.from] && !kept[edge.to]) intern(portion.outputs, edge.tensor);
    if (!kept[edge.from] && kept[edge.to]) arriving.insert(edge.tensor);
  }
  if (portion.outputs.empty()) return portion;
  std::erase_if(portion.edges,
                [&](const TensorEdge& edge) { return !kept[edge.from] || !kept[edge.to]; });

  OnnxModel onnx = *model.onnx;
  onnx::GraphProto& graph = *onnx.proto.mutable_graph();
  const auto declare_as = [&](onnx::ValueInfoProto& value, const std::string& tensor) {
    value.set_name(tensor);
    if (types.contains(tensor)) *value.mutable_type() = types.at(tensor);
  };
  graph.clear_output();
  graph.clear_value_info();
  for (const std::string& tensor : portion.outputs) declare_as(*graph.add_output(), tensor);
  for (const std::string& tensor : arriving) {
    declare_as(*graph.add_input(), tensor);
    portion.inputs.push_back(port_for(tensor, graph.input().rbegin()->type()));
    onnx::NodeProto& maker = *graph.mutable_node(index.producer(tensor));
    maker.set_output(index_of(maker.output(), tensor), "");
  }
  normalise(onnx);
  for (Operator& op : portion.operators) op.nodes.clear();
  for (int node = 0; node < graph.node_size(); ++node) {
    const auto owner = owners.find(graph.node(node).name());
    if (owner != owners.end() && kept[owner->second])
      portion.operators[owner->second].nodes.push_back(node);
  }
  const GraphIndex left(graph);
  std::erase_if(portion.gathers,
                [&](const Gather& gather) { return left.producer(gather.tensor) == kNone; });
  portion.onnx = std::make_shared<const OnnxModel>(std::move(onnx));
  return portion;
}

}  // namespace parapipe
