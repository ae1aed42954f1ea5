#include "onnx/graph_index.h"

#include <unordered_set>

#include "base/base.h"
#include "onnx/random_nodes.h"

namespace parapipe {
namespace {

using Names = std::unordered_set<std::string>;

/// Returns the tensors that a node reads. The body of a control-flow node may use tensors of the
/// outer graph without listing them as inputs, so any name that a body does not define counts too.
std::vector<std::string> tensors_read(const onnx::NodeProto& node) {
  std::vector<std::string> read;
  Names seen;
  const auto add = [&](const std::string& name) {
    if (!name.empty() && seen.insert(name).second) read.push_back(name);
  };
  for (const std::string& input : node.input()) add(input);

  for_each_subgraph(node, [&](const onnx::GraphProto& body) {
    Names local;
    for (std::string& name : initializer_names(body)) local.insert(std::move(name));
    for (const auto& input : body.input()) local.insert(input.name());
    for (const auto& inner : body.node()) {
      local.insert(inner.output().begin(), inner.output().end());
    }
    for (const auto& inner : body.node()) {
      for (const std::string& name : tensors_read(inner)) {
        if (!local.contains(name)) add(name);
      }
    }
    for (const auto& output : body.output()) {
      if (!local.contains(output.name())) add(output.name());
    }
  });
  return read;
}

bool is_either_domain(const onnx::NodeProto& node, std::string_view op_type) {
  return is_standard(node, op_type) ||
         (node.op_type() == op_type && node.domain() == "com.microsoft");
}

}  // namespace

GraphIndex::GraphIndex(const onnx::GraphProto& graph) {
  for (int node = 0; node < graph.node_size(); ++node) {
    reads.push_back(tensors_read(graph.node(node)));
    for (const std::string& tensor : reads.back()) readers_[tensor].push_back(node);
    for (const std::string& tensor : graph.node(node).output()) {
      if (!tensor.empty() && !producers_.emplace(tensor, node).second) {
        refuse("tensor '{}' is made twice, the second time by node '{}'", tensor,
               graph.node(node).name());
      }
    }
  }
}

int GraphIndex::producer(const std::string& tensor) const {
  const auto found = producers_.find(tensor);
  return found == producers_.end() ? kNone : found->second;
}

const std::vector<int>& GraphIndex::readers(const std::string& tensor) const {
  static const std::vector<int> none;
  const auto found = readers_.find(tensor);
  return found == readers_.end() ? none : found->second;
}

std::vector<bool> find_constant_nodes(const onnx::ModelProto& model, const GraphIndex& index) {
  const onnx::GraphProto& graph = model.graph();
  const RandomNodes random_nodes(model);
  Names constants;
  for (std::string& name : initializer_names(graph)) constants.insert(std::move(name));

  std::vector<bool> constant(graph.node_size());
  for (int i = 0; i < graph.node_size(); ++i) {
    const onnx::NodeProto& node = graph.node(i);
    constant[i] =
        std::ranges::all_of(index.reads[i], [&](auto& name) { return constants.contains(name); }) &&
        !random_nodes.includes(node);
    if (constant[i]) constants.insert(node.output().begin(), node.output().end());
  }
  return constant;
}

bool is_quantize(const onnx::NodeProto& node) { return is_either_domain(node, "QuantizeLinear"); }

bool is_dequantize(const onnx::NodeProto& node) {
  return is_either_domain(node, "DequantizeLinear");
}

std::vector<std::string> initializer_names(const onnx::GraphProto& graph) {
  std::vector<std::string> names;
  for (const auto& tensor : graph.initializer()) names.push_back(tensor.name());
  for (const auto& sparse : graph.sparse_initializer()) names.push_back(sparse.values().name());
  return names;
}

}  // namespace parapipe
