#include "onnx/made_up_frames.h"

#include <ranges>

#include "onnx/graph_index.h"
#include "onnx/nodes.h"

namespace parapipe {
namespace {

using NodeList = google::protobuf::RepeatedPtrField<onnx::NodeProto>;

bool is_division(const onnx::NodeProto& node) {
  return (node.op_type() == "Div" || node.op_type() == "Mod") && node.input_size() == 2 &&
         node.output_size() == 1;
}

/// Adds the nodes that add 1 to each zero of the division's divisor, and has it read their result.
/// A local function has no types, so there the divisor itself has to give its type.
void guard_divisor(onnx::NodeProto& division, std::optional<DType> type, onnx::GraphProto& graph) {
  const std::string divisor = division.input(1);
  const std::string stem = "parapipe: divisor of " + division.output(0);

  set_integer(add_node(graph, "Cast", {divisor}, stem + " is set"), "to", onnx::TensorProto::BOOL);
  add_node(graph, "Not", {stem + " is set"}, stem + " is zero");
  if (type) {
    set_integer(add_node(graph, "Cast", {stem + " is zero"}, stem + " lacks"), "to",
                static_cast<int>(*type));
  } else {
    add_node(graph, "CastLike", {stem + " is zero", divisor}, stem + " lacks");
  }
  add_node(graph, "Add", {divisor, stem + " lacks"}, stem);
  division.set_input(1, stem);
}

/// `types` is null for the nodes of a local function.
void guard_divisors(NodeList& nodes, const FixedTypes* types) {
  onnx::GraphProto guarded;
  for (onnx::NodeProto& node : nodes) {
    if (is_division(node) && types == nullptr) {
      guard_divisor(node, std::nullopt, guarded);
    } else if (is_division(node) && types->contains(node.output(0))) {
      const DType type = types->at(node.output(0)).type;
      if (!is_floating(type)) guard_divisor(node, type, guarded);
    }
    *guarded.add_node() = std::move(node);
  }
  nodes.Swap(guarded.mutable_node());
}

/// Whether the node's results are values of its first input.
bool only_moves_values(const onnx::NodeProto& node) {
  static const std::set<std::string> types = {"Cast",     "Expand",  "Flatten",   "Gather",
                                              "Identity", "Reshape", "Slice",     "Split",
                                              "Squeeze",  "Tile",    "Transpose", "Unsqueeze"};
  return types.contains(node.op_type()) && node.input_size() > 0;
}

/// Whether any of the nodes, or of those in their bodies, passes the test.
bool has_any_node(const NodeList& nodes, const std::function<bool(const onnx::NodeProto&)>& test) {
  return std::ranges::any_of(nodes, [&](const onnx::NodeProto& node) {
    bool is_found = test(node);
    for_each_subgraph(node, [&](const onnx::GraphProto& body) {
      is_found = is_found || has_any_node(body.node(), test);
    });
    return is_found;
  });
}

bool calls_a_function(const onnx::NodeProto& node, const onnx::ModelProto& model) {
  return std::ranges::any_of(model.functions(), [&](const onnx::FunctionProto& function) {
    return function.name() == node.op_type() && function.domain() == node.domain();
  });
}

/// The other standard operators refuse an index that is out of range. Of those in other domains,
/// nothing is known.
bool may_trust_its_indices(const onnx::NodeProto& node) {
  return node.op_type() == "MaxUnpool" || !is_standard(node, node.op_type());
}

}  // namespace

std::unordered_set<std::string> tensors_unsafe_to_compute(const Model& model,
                                                          const FixedTypes& types) {
  const onnx::ModelProto& proto = model.onnx->proto;
  const auto is_unsafe_in_a_function = [&](const onnx::NodeProto& node) {
    return is_control_flow(node) || (may_trust_its_indices(node) && !calls_a_function(node, proto));
  };
  const bool are_calls_unsafe = std::ranges::any_of(proto.functions(), [&](const auto& function) {
    return has_any_node(function.node(), is_unsafe_in_a_function);
  });

  std::unordered_set<std::string> indices;
  const auto add_if_index = [&](const std::string& tensor, DType type) {
    if (type == DType::kInt32 || type == DType::kInt64) indices.insert(tensor);
  };
  for (const Port& port : model.inputs) add_if_index(port.name, port.type);
  for (const auto& [tensor, type] : types) add_if_index(tensor, type.type);

  std::unordered_set<std::string> unsafe;
  const GraphIndex index(proto.graph());
  for (int position = 0; const onnx::NodeProto& node : proto.graph().node()) {
    const std::vector<std::string>& reads = index.reads[position++];
    const auto reads_any_of = [&](const std::unordered_set<std::string>& tensors) {
      return std::ranges::any_of(reads, [&](auto& tensor) { return tensors.contains(tensor); });
    };
    const bool is_unsafe = calls_a_function(node, proto)
                               ? are_calls_unsafe
                               : may_trust_its_indices(node) && reads_any_of(indices);
    if (is_unsafe || reads_any_of(unsafe))
      unsafe.insert(node.output().begin(), node.output().end());
  }
  unsafe.erase("");
  return unsafe;
}

bool has_a_loop(const Model& model) {
  const auto has_one = [](const auto& body) {
    return has_any_node(body.node(), [](const auto& node) { return is_standard(node, "Loop"); });
  };
  const onnx::ModelProto& proto = model.onnx->proto;
  return has_one(proto.graph()) || std::ranges::any_of(proto.functions(), has_one);
}

void avoid_division_by_zero(onnx::ModelProto& model, const FixedTypes& types) {
  guard_divisors(*model.mutable_graph()->mutable_node(), &types);
  for (onnx::FunctionProto& function : *model.mutable_functions()) {
    guard_divisors(*function.mutable_node(), nullptr);
  }
}

std::set<std::string> inputs_that_are_divisors(const Model& model) {
  std::set<std::string> divisors;
  for (const onnx::NodeProto& node : model.onnx->proto.graph().node() | std::views::reverse) {
    const auto is_divisor = [&](const std::string& tensor) { return divisors.contains(tensor); };
    if (is_division(node)) {
      divisors.insert(node.input(1));
    } else if (only_moves_values(node) && std::ranges::any_of(node.output(), is_divisor)) {
      divisors.insert(node.input(0));
    }
  }

  std::set<std::string> inputs;
  for (const Port& port : model.inputs) {
    if (!is_floating(port.type) && divisors.contains(port.name)) inputs.insert(port.name);
  }
  return inputs;
}

}  // namespace parapipe
