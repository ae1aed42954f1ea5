#include "onnx/normalise.h"

#include <ranges>
#include <unordered_set>

#include "base/dag.h"
#include "base/input_limits.h"
#include "base/text.h"
#include "onnx/graph_index.h"
#include "onnx/nodes.h"

namespace parapipe {
namespace {

using NameSet = std::unordered_set<std::string>;

/// Gives every node a unique name in valid UTF-8. A node whose name is missing becomes
/// "Type:output", and one whose name is shared becomes "name:output". A suffix settles any clash
/// that remains. Plans refer to operators by these names, so the scheme must never change.
void name_nodes(onnx::GraphProto& graph) {
  std::unordered_map<std::string, int> uses;
  for (const onnx::NodeProto& node : graph.node()) ++uses[valid_utf8(node.name())];
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    std::string name = valid_utf8(node.name());
    if (name.empty() || uses[name] > 1) {
      const auto output = std::ranges::find_if(node.output(), [](auto& o) { return !o.empty(); });
      name = valid_utf8((name.empty() ? node.op_type() : name) + ":" +
                        (output == node.output().end() ? "" : *output));
      if (const int taken = uses[name]++; taken > 0) name += fmt::format(":{}", taken);
      while (uses[name] > 1) name += '\'';
      uses[name] = 1;
    }
    node.set_name(name);
  }
}

/// Returns the dependencies between the nodes. Throws InputError if the wiring is invalid.
Dag checked_node_graph(const onnx::GraphProto& graph, const GraphIndex& index) {
  NameSet inputs_and_weights;
  for (std::string& name : initializer_names(graph)) inputs_and_weights.insert(std::move(name));
  for (const auto& input : graph.input()) inputs_and_weights.insert(input.name());

  std::vector<Edge> edges;
  for (int node = 0; node < graph.node_size(); ++node) {
    for (const std::string& tensor : index.reads[node]) {
      if (const int producer = index.producer(tensor); producer != kNone) {
        edges.push_back({producer, node});
      } else if (!inputs_and_weights.contains(tensor)) {
        refuse("node '{}' reads tensor '{}', which nothing makes", graph.node(node).name(), tensor);
      }
    }
    for (const std::string& tensor : graph.node(node).output()) {
      if (!tensor.empty() && inputs_and_weights.contains(tensor)) {
        refuse("node '{}' overwrites the input or weight '{}'", graph.node(node).name(), tensor);
      }
    }
  }
  for (const auto& output : graph.output()) {
    if (index.producer(output.name()) == kNone && !inputs_and_weights.contains(output.name())) {
      refuse("nothing makes the output '{}'", output.name());
    }
  }

  Dag dag(graph.node_size(), std::move(edges));
  std::vector<std::string> cycle;
  for (const int node : find_cycle(dag)) cycle.push_back(graph.node(node).name());
  if (!cycle.empty()) refuse("its graph has a cycle through the nodes {}", quoted_list(cycle));
  return dag;
}

/// Shape inference divides by these attributes, so a zero would end the process with a signal.
void check_divisors(const onnx::GraphProto& graph) {
  for (const onnx::NodeProto& node : graph.node()) {
    for_each_subgraph(node, check_divisors);
    if (!is_standard(node, node.op_type())) continue;

    const auto require_positive = [&](const char* attribute, int64_t value) {
      if (value >= 1) return;
      refuse("node '{}' has {} in its attribute '{}', which must be 1 or more", node.name(), value,
             attribute);
    };
    require_positive("group", integer_attribute(node, "group", 1));
    for (const int64_t stride : integers_attribute(node, "strides")) {
      require_positive("strides", stride);
    }
  }
}

}  // namespace

void normalise(OnnxModel& model) {
  onnx::GraphProto& graph = *model.proto.mutable_graph();
  if (graph.node_size() > kMostOperators) {
    refuse("its {} nodes are over the limit of {}", graph.node_size(), kMostOperators);
  }
  if (graph.output_size() == 0) refuse("it has no outputs");

  name_nodes(graph);
  const GraphIndex index(graph);
  // All priorities are equal, so the nodes keep the order of the file wherever that is valid.
  const std::vector<int> order = order_by_priority(checked_node_graph(graph, index),
                                                   std::vector<double>(graph.node_size(), 0));

  // Walk back from the outputs, and keep only the nodes whose results are needed.
  NameSet live;
  for (const auto& output : graph.output()) live.insert(output.name());
  const auto is_live = [&](const std::string& name) { return live.contains(name); };
  google::protobuf::RepeatedPtrField<onnx::NodeProto> nodes;
  for (const int node : std::views::reverse(order)) {
    if (std::ranges::none_of(graph.node(node).output(), is_live)) continue;
    live.insert(index.reads[node].begin(), index.reads[node].end());
    nodes.Add(std::move(*graph.mutable_node(node)));
  }
  std::reverse(nodes.pointer_begin(), nodes.pointer_end());
  graph.mutable_node()->Swap(&nodes);
  check_divisors(graph);

  // An initializer that is also listed as an input is treated as a weight. Unused ones are dropped.
  const std::vector<std::string> listed = initializer_names(graph);
  const NameSet initializers(listed.begin(), listed.end());
  keep_only(*graph.mutable_input(), [&](auto& in) { return !initializers.contains(in.name()); });
  keep_only(*graph.mutable_initializer(), [&](auto& tensor) { return is_live(tensor.name()); });
  keep_only(*graph.mutable_sparse_initializer(),
            [&](auto& s) { return is_live(s.values().name()); });
  std::erase_if(model.weights, [&](const auto& entry) { return !is_live(entry.first); });

  model.proto.set_ir_version(std::max(model.proto.ir_version(), kFirstIrWithUnlistedInitializers));
}

}  // namespace parapipe
