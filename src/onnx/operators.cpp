#include "onnx/operators.h"

#include <fmt/ranges.h>

#include <array>
#include <set>
#include <unordered_set>

#include "onnx/graph_index.h"

namespace parapipe {
namespace {

template <typename... Names>
constexpr auto types(Names... names) {
  return std::array<std::string_view, sizeof...(Names)>{names...};
}

constexpr auto kLinear = types("Conv", "ConvTranspose", "Gemm", "MatMul", "BatchNormalization");
constexpr auto kAffine = types("BatchNormalization", "Add", "Mul");
constexpr auto kActivations = types("Relu", "LeakyRelu", "PRelu", "Clip", "Sigmoid", "HardSigmoid",
                                    "HardSwish", "Tanh", "Elu", "Selu", "Gelu", "Mish", "Softplus");
constexpr auto kRectifiers = types("Relu", "Clip");
/// What exporters spell SiLU, GELU, Mish and hard swish with.
constexpr auto kGateParts =
    types("Sigmoid", "HardSigmoid", "Erf", "Tanh", "Softplus", "Clip", "Add", "Mul", "Div", "Pow");
constexpr int kLongestGate = 10;
constexpr auto kShapeReaders = types("Shape", "Size");
constexpr auto kShapeArithmetic = types("Gather", "Slice", "Squeeze", "Unsqueeze", "Concat", "Cast",
                                        "Add", "Sub", "Mul", "Div", "Sqrt", "Floor", "Ceil");

class Grouping {
 public:
  explicit Grouping(const onnx::ModelProto& model)
      : model_(model),
        graph_(model.graph()),
        index_(graph_),
        constant_(find_constant_nodes(model, index_)),
        owner_(graph_.node_size(), kNone) {
    for (const auto& input : graph_.input()) inputs_.insert(input.name());
    for (const auto& output : graph_.output()) outputs_.insert(output.name());
    for (int node = 0; node < graph_.node_size(); ++node) {
      if (!constant_[node] && owner_[node] == kNone) place(node);
    }
  }

  OperatorGraph result() const {
    OperatorGraph found;
    for (int op = 0; op < isize(members_); ++op) {
      found.operators.push_back(describe(members_[op]));
      std::set<std::string> seen;
      for (const int node : members_[op]) add_edges(node, op, seen, found.edges);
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

  /// The operator that makes every variable tensor that the node reads, or kNone.
  int only_source(int node) const {
    std::set<int> sources;
    for (const std::string& tensor : variable_reads(node)) {
      const int producer = index_.producer(tensor);
      sources.insert(producer == kNone ? kNone : owner_[producer]);
    }
    return sources.size() == 1 ? *sources.begin() : kNone;
  }

  /// The node's one output, if it has just one and that is not an output of the model.
  const std::string* inner_output(int node) const {
    const onnx::NodeProto& proto = graph_.node(node);
    return proto.output_size() == 1 && !outputs_.contains(proto.output(0)) ? &proto.output(0)
                                                                           : nullptr;
  }

  void join(int node, int op) {
    owner_[node] = op;
    members_[op].push_back(node);
  }

  void place(int node) {
    // A dequantiser belongs to no operator: each reader gets a copy, so that the edge stays
    // integer.
    if (is_dequantize(graph_.node(node)) && inner_output(node) != nullptr) return;
    const int source = only_source(node);
    if (source != kNone) {
      const int head = members_[source].front();
      if (is_quantize(graph_.node(node)) && !is_dequantize(graph_.node(head))) {
        return join(node, source);
      }
      if (is_one_of(head, kShapeReaders) && is_one_of(node, kShapeArithmetic)) {
        return join(node, source);
      }
    }
    const int op = isize(members_);
    members_.emplace_back();
    join(node, op);
    if (is_one_of(node, kLinear)) {
      while (join_follower(op, kAffine)) {
      }
      if (!join_follower(op, kActivations)) join_gate(op);
    } else if (is_one_of(node, types("Add", "Sum"))) {
      join_follower(op, kRectifiers);
    }
  }

  /// Joins the only reader of the operator's last node, if it is of these types and its other
  /// inputs are constant.
  template <typename Types>
  bool join_follower(int op, const Types& names) {
    const std::string* tensor = inner_output(members_[op].back());
    if (tensor == nullptr || index_.readers(*tensor).size() != 1) return false;
    const int follower = index_.readers(*tensor).front();
    if (!is_one_of(follower, names) || variable_reads(follower).size() != 1) return false;
    join(follower, op);
    return true;
  }

  /// Joins an activation of the form x * gate(x) that is spelt with several nodes.
  void join_gate(int op) {
    std::vector<int> gate;
    std::set<int> pending;  // nodes outside the gate that read its tensors
    std::set<std::string> inside;
    for (int last = members_[op].back(); isize(gate) < kLongestGate;) {
      const std::string* tensor = inner_output(last);
      if (tensor == nullptr) return;
      inside.insert(*tensor);
      pending.insert(index_.readers(*tensor).begin(), index_.readers(*tensor).end());
      if (pending.empty()) return;
      last = pending.extract(pending.begin()).value();
      const auto is_inside = [&](const std::string& name) { return inside.contains(name); };
      if (!is_one_of(last, kGateParts) || !std::ranges::all_of(variable_reads(last), is_inside)) {
        return;
      }
      gate.push_back(last);
      if (!pending.empty()) continue;
      if (gate.size() < 2 || !is_standard(graph_.node(last), "Mul")) return;
      for (const int node : gate) join(node, op);
      join_follower(op, types("Mul", "Div"));  // the half of GELU, or the sixth of hard swish
      return;
    }
  }

  void add_edges(int reader, int op, std::set<std::string>& seen,
                 std::vector<TensorEdge>& edges) const {
    std::vector<std::string> tensors = variable_reads(reader);
    while (!tensors.empty()) {
      const std::string tensor = std::move(tensors.back());
      tensors.pop_back();
      const int producer = index_.producer(tensor);
      if (producer == kNone || owner_[producer] == op || !seen.insert(tensor).second) continue;
      if (is_dequantize(graph_.node(producer))) {
        std::ranges::copy(variable_reads(producer), std::back_inserter(tensors));
      } else {
        edges.push_back({owner_[producer], op, tensor});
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
  std::vector<int> owner_;                 // by node
  std::vector<std::vector<int>> members_;  // by operator
};

}  // namespace

OperatorGraph find_operators(const onnx::ModelProto& model) { return Grouping(model).result(); }

}  // namespace parapipe
