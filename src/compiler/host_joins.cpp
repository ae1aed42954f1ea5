#include "compiler/host_joins.h"

#include <set>
#include <utility>

#include "onnx/graph_index.h"
#include "onnx/normalise.h"

namespace parapipe {
namespace {

/// The names of the nodes that can run before the rest of the piece: joins of what other tasks
/// made. A join of a part that this very piece computes has to stay in it.
std::set<std::string> leading_joins(const onnx::GraphProto& piece,
                                    const std::set<std::string>& joins) {
  std::set<std::string> available;
  for (const auto& input : piece.input()) available.insert(input.name());
  for (std::string& name : initializer_names(piece)) available.insert(std::move(name));
  const auto is_available = [&](const std::string& tensor) { return available.contains(tensor); };

  std::set<std::string> leading;
  for (const onnx::NodeProto& node : piece.node()) {
    if (!joins.contains(node.name()) || !std::ranges::all_of(node.input(), is_available)) continue;
    leading.insert(node.name());
    available.insert(node.output(0));
  }
  return leading;
}

/// The piece with only the nodes that are among `joins`, or with only the others. The tensors that
/// pass from one half to the other become ports.
LoweredPiece half_of(const LoweredPiece& whole, const std::set<std::string>& joins,
                     bool is_host_join) {
  const onnx::GraphProto& original = whole.graph.proto.graph();
  const GraphIndex index(original);
  const auto is_kept = [&](int node) {
    return joins.contains(original.node(node).name()) == is_host_join;
  };

  LoweredPiece half{.task = whole.task, .graph = whole.graph, .is_host_join = is_host_join};
  onnx::GraphProto& graph = *half.graph.proto.mutable_graph();
  graph.clear_node();
  graph.clear_input();
  graph.clear_output();
  graph.clear_value_info();

  for (int i = 0; i < original.input_size(); ++i) {
    if (std::ranges::none_of(index.readers(original.input(i).name()), is_kept)) continue;
    *graph.add_input() = original.input(i);
    half.inputs.push_back(whole.inputs[i]);
  }

  std::set<std::string> outputs;
  for (const auto& output : original.output()) {
    const int producer = index.producer(output.name());
    if (producer == kNone ? is_host_join : !is_kept(producer)) continue;
    *graph.add_output() = output;
    outputs.insert(output.name());
  }

  for (int node = 0; node < original.node_size(); ++node) {
    if (is_kept(node)) *graph.add_node() = original.node(node);
    if (!joins.contains(original.node(node).name())) continue;

    const std::string& joined = original.node(node).output(0);
    const auto is_in_other_half = [&](int reader) { return is_kept(reader) != is_kept(node); };
    if (std::ranges::none_of(index.readers(joined), is_in_other_half)) continue;
    if (!is_host_join) {
      graph.add_input()->set_name(joined);
      half.inputs.push_back({whole.task, joined});
    } else if (!outputs.contains(joined)) {
      graph.add_output()->set_name(joined);
    }
  }

  if (graph.output_size() > 0) normalise(half.graph);  // this drops the other half's weights
  return half;
}

}  // namespace

std::vector<int> join_nodes(const Model& model) {
  const onnx::GraphProto& graph = model.onnx->proto.graph();
  std::vector<bool> is_other = find_constant_nodes(model.onnx->proto, GraphIndex(graph));
  for (const Operator& op : model.operators) {
    for (const int node : op.nodes) is_other[node] = true;
  }

  std::vector<int> joins;
  for (int node = 0; node < graph.node_size(); ++node) {
    if (!is_other[node] && !is_dequantize(graph.node(node))) joins.push_back(node);
  }
  return joins;
}

void move_joins_to_the_host(const Model& model, std::vector<LoweredPiece>& pieces) {
  std::set<std::string> joins;
  for (const int node : join_nodes(model))
    joins.insert(model.onnx->proto.graph().node(node).name());

  for (LoweredPiece& piece : std::exchange(pieces, {})) {
    const std::set<std::string> leading = leading_joins(piece.graph.proto.graph(), joins);
    if (leading.empty()) {
      pieces.push_back(std::move(piece));
      continue;
    }
    for (const bool is_host_join : {true, false}) {
      LoweredPiece half = half_of(piece, leading, is_host_join);
      if (!half.outputs().empty()) pieces.push_back(std::move(half));
    }
  }
}

}  // namespace parapipe
