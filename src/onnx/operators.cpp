#include "onnx/operators.h"

#include <fmt/ranges.h>

#include <array>
#include <set>
#include <unordered_set>

#include "onnx/graph_index.h"

namespace parapipe {
namespace {

template <typename... Names>
constexpr auto type_list(Names... names) {
  return std::array<std::string_view, sizeof...(Names)>{names...};
}

/// The nodes that absorb the affine nodes and the activation after them.
constexpr auto kLinear = type_list("Conv", "ConvTranspose", "Gemm", "MatMul", "BatchNormalization");
constexpr auto kAffine = type_list("BatchNormalization", "Add", "Mul");
constexpr auto kActivations =
    type_list("Relu", "LeakyRelu", "PRelu", "Clip", "Sigmoid", "HardSigmoid", "HardSwish", "Tanh",
              "Elu", "Selu", "Gelu", "Mish", "Softplus");
constexpr auto kRectifiers = type_list("Relu", "Clip");
/// The node types from which exporters compose SiLU, GELU, Mish and hard swish.
constexpr auto kGateNodeTypes = type_list("Sigmoid", "HardSigmoid", "Erf", "Tanh", "Softplus",
                                          "Clip", "Add", "Mul", "Div", "Pow");
constexpr int kLongestGate = 10;
/// A node that reads a tensor's shape absorbs the arithmetic on that shape, which is too cheap to
/// be worth placing.
constexpr auto kShapeReaders = type_list("Shape", "Size");
constexpr auto kShapeArithmetic =
    type_list("Gather", "Slice", "Squeeze", "Unsqueeze", "Concat", "Cast", "Add", "Sub", "Mul",
              "Div", "Sqrt", "Floor", "Ceil");

/// Visits the nodes in topological order. Each node that has no operator yet either joins the
/// operator that feeds it, or starts a new one and takes the followers that can be fused with it.
class OperatorGrouper {
 public:
  explicit OperatorGrouper(const onnx::ModelProto& model)
      : model_(model),
        graph_(model.graph()),
        index_(graph_),
        constant_(find_constant_nodes(model, index_)),
        operator_of_node_(graph_.node_size(), kNone) {
    for (const auto& input : graph_.input()) inputs_.insert(input.name());
    for (const auto& output : graph_.output()) outputs_.insert(output.name());
    for (int node = 0; node < graph_.node_size(); ++node) {
      if (!constant_[node] && operator_of_node_[node] == kNone) assign_to_operator(node);
    }
  }

  OperatorGraph result() const {
    OperatorGraph found;
    for (int op = 0; op < isize(nodes_of_operator_); ++op) {
      found.operators.push_back(describe(nodes_of_operator_[op]));
      std::set<std::string> seen;
      for (const int node : nodes_of_operator_[op]) add_edges(node, op, seen, found.edges);
    }
    if (found.operators.empty()) {
      found.operators.push_back({"outputs", "Constant", {}, "no node depends on an input"});
    }
    return found;
  }

 private:
  template <typename Types>
  bool is_one_of(int node, const Types& names) const {
    return std::ranges::any_of(names,
                               [&](auto name) { return is_standard(graph_.node(node), name); });
  }

  /// Returns the tensors that the node reads and that can differ between frames.
  std::vector<std::string> variable_reads(int node) const {
    std::vector<std::string> variable;
    for (const std::string& tensor : index_.reads[node]) {
      const int producer = index_.producer(tensor);
      if (producer == kNone ? inputs_.contains(tensor) : !constant_[producer]) {
        variable.push_back(tensor);
      }
    }
    return variable;
  }

  /// Returns the operator that produces all of the node's variable inputs, or kNone if no single
  /// operator does.
  int only_source_operator(int node) const {
    std::set<int> sources;
    for (const std::string& tensor : variable_reads(node)) {
      const int producer = index_.producer(tensor);
      sources.insert(producer == kNone ? kNone : operator_of_node_[producer]);
    }
    return sources.size() == 1 ? *sources.begin() : kNone;
  }

  /// Returns the name of the node's output. Returns null if it has several, or if that output is
  /// also an output of the model.
  const std::string* sole_internal_output(int node) const {
    const onnx::NodeProto& proto = graph_.node(node);
    return proto.output_size() == 1 && !outputs_.contains(proto.output(0)) ? &proto.output(0)
                                                                           : nullptr;
  }

  void join(int node, int op) {
    operator_of_node_[node] = op;
    nodes_of_operator_[op].push_back(node);
  }

  void assign_to_operator(int node) {
    // A DequantizeLinear belongs to no operator. Each piece that reads it gets its own copy, so
    // that a cut carries the integer tensor and the engine still sees a quantised group.
    if (is_dequantize(graph_.node(node)) && sole_internal_output(node) != nullptr) return;

    if (const int source = only_source_operator(node); source != kNone) {
      const int head = nodes_of_operator_[source].front();
      const bool quantises_result =
          is_quantize(graph_.node(node)) && !is_dequantize(graph_.node(head));
      const bool computes_on_shape =
          is_one_of(head, kShapeReaders) && is_one_of(node, kShapeArithmetic);
      if (quantises_result || computes_on_shape) {
        join(node, source);
        return;
      }
    }

    const int op = isize(nodes_of_operator_);
    nodes_of_operator_.emplace_back();
    join(node, op);

    if (is_one_of(node, kLinear)) {
      while (join_follower(op, kAffine)) {
        // Any number of affine nodes may follow.
      }
      if (!join_follower(op, kActivations)) join_gate(op);
    } else if (is_one_of(node, type_list("Add", "Sum"))) {
      join_follower(op, kRectifiers);
    }
  }

  /// Adds the node that follows the operator's last node, and returns whether it did. The follower
  /// must be that node's only reader, have one of these types, and have no other variable input.
  template <typename Types>
  bool join_follower(int op, const Types& names) {
    const std::string* tensor = sole_internal_output(nodes_of_operator_[op].back());
    if (tensor == nullptr || index_.readers(*tensor).size() != 1) return false;
    const int follower = index_.readers(*tensor).front();
    if (!is_one_of(follower, names) || variable_reads(follower).size() != 1) return false;
    join(follower, op);
    return true;
  }

  /// Adds an activation of the form x * gate(x) that is written as several nodes.
  ///
  /// Exporters write these in many ways, so no fixed pattern is matched. Instead the candidate
  /// grows from x, one reader at a time in graph order. Each new node must be of a gate's type, and
  /// its variable inputs must all come from the candidate. The gate is complete when no reader is
  /// left outside it, and it is accepted if it then has at least two nodes and ends in a Mul.
  /// Otherwise nothing is added.
  void join_gate(int op) {
    std::vector<int> gate;
    std::set<int> outside_readers;
    std::set<std::string> gate_tensors;
    for (int last = nodes_of_operator_[op].back(); isize(gate) < kLongestGate;) {
      const std::string* tensor = sole_internal_output(last);
      if (tensor == nullptr) return;
      gate_tensors.insert(*tensor);
      outside_readers.insert(index_.readers(*tensor).begin(), index_.readers(*tensor).end());
      if (outside_readers.empty()) return;

      last = outside_readers.extract(outside_readers.begin()).value();
      const auto is_inside = [&](const std::string& name) { return gate_tensors.contains(name); };
      if (!is_one_of(last, kGateNodeTypes) ||
          !std::ranges::all_of(variable_reads(last), is_inside)) {
        return;
      }
      gate.push_back(last);
      if (!outside_readers.empty()) continue;

      if (gate.size() < 2 || !is_standard(graph_.node(last), "Mul")) return;
      for (const int node : gate) join(node, op);
      // A constant factor may come last: the half in GELU, or the sixth in hard swish.
      join_follower(op, type_list("Mul", "Div"));
      return;
    }
  }

  /// Adds an edge for each tensor that the node `reader` of operator `op` takes from another
  /// operator, unless it is in `seen`. A DequantizeLinear is looked through, to the tensors that it
  /// reads.
  void add_edges(int reader, int op, std::set<std::string>& seen,
                 std::vector<TensorEdge>& edges) const {
    std::vector<std::string> tensors = variable_reads(reader);
    while (!tensors.empty()) {
      const std::string tensor = std::move(tensors.back());
      tensors.pop_back();
      const int producer = index_.producer(tensor);
      if (producer == kNone || operator_of_node_[producer] == op || !seen.insert(tensor).second) {
        continue;
      }
      if (is_dequantize(graph_.node(producer))) {
        std::ranges::copy(variable_reads(producer), std::back_inserter(tensors));
      } else {
        edges.push_back({operator_of_node_[producer], op, tensor});
      }
    }
  }

  Operator describe(const std::vector<int>& nodes) const {
    const onnx::NodeProto& head = graph_.node(nodes.front());
    std::vector<std::string> node_types;
    node_types.reserve(nodes.size());
    for (const int node : nodes) node_types.push_back(graph_.node(node).op_type());
    Operator op{head.name(), fmt::format("{}", fmt::join(node_types, "+")), nodes, ""};

    if (contains(node_types, "QuantizeLinear") && nodes.size() > 1) {
      op.note = "a quantised group: cut apart, it would run in float";
    }
    for (const onnx::FunctionProto& function : model_.functions()) {
      if (function.name() == head.op_type() && function.domain() == head.domain()) {
        op.note = "a call of a local function, whose body has no names of its own to place";
      }
    }
    for_each_subgraph(head, [&](const onnx::GraphProto&) {
      op.note = "control flow: which of its inner nodes run is known only at run time";
    });
    return op;
  }

  const onnx::ModelProto& model_;
  const onnx::GraphProto& graph_;
  GraphIndex index_;
  std::vector<bool> constant_;
  std::unordered_set<std::string> inputs_;
  std::unordered_set<std::string> outputs_;
  std::vector<int> operator_of_node_;
  std::vector<std::vector<int>> nodes_of_operator_;
};

}  // namespace

OperatorGraph find_operators(const onnx::ModelProto& model) {
  return OperatorGrouper(model).result();
}

}  // namespace parapipe
