#include "onnx/axis_rules.h"

#include <cmath>
#include <sstream>

#include "onnx/nodes.h"

namespace parapipe {
namespace {

/// Kernels work on blocks of channels, and are slow on anything else.
constexpr int64_t kChannelBlock = 16;

using Result = std::optional<AxisRule>;

/// One node and one axis of its result.
struct Query {
  const SizedGraph& graph;
  const onnx::NodeProto& node;
  const Shape& out;
  /// Of the first input.
  const Shape& in;
  int axis;

  int rank() const { return isize(out); }
  int64_t size() const { return out[axis]; }
  bool has_input(int input) const {
    return input < node.input_size() && !node.input(input).empty();
  }
  const Shape* shape(int input) const {
    const TensorType* type = graph.type(node.input(input));
    return type == nullptr ? nullptr : &type->shape;
  }
  int64_t axis_attribute(int64_t absent) const {
    const int64_t given = integer_attribute(node, "axis", absent);
    return given < 0 ? given + isize(in) : given;
  }
  AxisRule reading_all(std::string by = "") const {
    return {std::move(by), 1, std::vector<std::optional<Reach>>(node.input_size())};
  }
  /// A part reads its own positions of the first input, along this axis of it.
  Result following(int input_axis, std::string by = "") const {
    if (input_axis >= isize(in) || in[input_axis] != size()) return std::nullopt;
    AxisRule rule = reading_all(std::move(by));
    rule.inputs[0] = Reach{input_axis, size()};
    return rule;
  }
  Result following_if(bool holds) const { return holds ? following(axis) : std::nullopt; }
  /// Sets how a part reads an input that broadcasts to the result. False if that is not known.
  bool broadcast(int input, AxisRule& rule) const {
    if (!has_input(input)) return true;
    if (shape(input) == nullptr) return false;
    const int own_axis = axis - (rank() - isize(*shape(input)));
    if (own_axis < 0 || (*shape(input))[own_axis] == 1) return true;
    rule.inputs[input] = Reach{own_axis, size()};
    return (*shape(input))[own_axis] == size();
  }
};

Result elementwise(const Query& q) {
  AxisRule rule = q.reading_all();
  for (int input = 0; input < q.node.input_size(); ++input) {
    if (!q.broadcast(input, rule)) return std::nullopt;
  }
  return rule;
}

/// For a node whose other inputs have one value for each channel.
Result by_channel(const Query& q) {
  Result rule = q.following(q.axis);
  for (int input = 1; rule && q.axis == 1 && input < q.node.input_size(); ++input) {
    if (q.shape(input) == nullptr || *q.shape(input) != Shape{q.size()}) return std::nullopt;
    rule->inputs[input] = Reach{0, q.size()};
  }
  return rule;
}

Result batch_norm(const Query& q) {
  const bool is_plain = integer_attribute(q.node, "training_mode", 0) == 0 &&
                        integer_attribute(q.node, "spatial", 1) == 1;
  return is_plain ? by_channel(q) : std::nullopt;
}

Result over_image(const Query& q) { return q.axis < 2 ? by_channel(q) : std::nullopt; }

Result across_channels(const Query& q) { return q.following_if(q.axis != 1); }

Result softmax(const Query& q) {
  constexpr int64_t kFirstOpsetWithOneAxis = 13;
  return q.following_if(q.graph.opset >= kFirstOpsetWithOneAxis ? q.axis != q.axis_attribute(-1)
                                                                : q.axis < q.axis_attribute(1));
}

Result layer_norm(const Query& q) {
  return q.axis < q.axis_attribute(-1) ? elementwise(q) : std::nullopt;
}

/// An axis that keeps a size above 1 is not one of those reduced.
Result reduction(const Query& q) { return q.following_if(q.rank() == isize(q.in)); }

Result rows_of_windows(const Query& q, const Shape& kernel) {
  const Windows windows = windows_of(q.node, q.in, kernel);
  if (windows.kernel.empty() || q.in[2] < 0) return std::nullopt;
  const size_t end = windows.kernel.size();
  const int64_t stride = windows.strides[0];
  const int64_t before = windows.pads[0];
  if (std::max(before, windows.pads[end]) >= windows.extent(0)) return std::nullopt;
  const int64_t needed_after = windows.extent(0) - stride - before;
  // Rows that fill no window do no harm, and reading them can spare a copy.
  const bool rounds_up = integer_attribute(q.node, "ceil_mode", 0) != 0;
  const int64_t harmless = std::min<int64_t>(0, needed_after + stride - 1);
  AxisRule rule = q.reading_all("rows");
  rule.inputs[0] = Reach{2, q.in[2], stride, before,
                         rounds_up ? needed_after : std::max(needed_after, harmless)};
  rule.mend = [=, rows = q.in[2]](onnx::NodeProto& node, Span span, const AddIntegers&) {
    Shape pads = windows.pads;
    pads[0] = std::max<int64_t>(0, before - span.from * stride);
    pads[end] = std::clamp<int64_t>(span.to * stride + needed_after - rows, 0, pads[end]);
    remove_attribute(node, "auto_pad");
    set_integers(node, "pads", pads);
  };
  return rule;
}

Result pool(const Query& q) {
  return q.axis == 2 ? rows_of_windows(q, {}) : q.following_if(q.axis < 2);
}

Result convolution(const Query& q) {
  const Shape* weight = q.shape(1);
  if (weight == nullptr || isize(*weight) != q.rank() || contains(*weight, -1)) return std::nullopt;
  if (q.axis == 0) return q.following(0, "batch");
  if (q.axis == 2) return rows_of_windows(q, {weight->begin() + 2, weight->end()});
  if (q.axis != 1) return std::nullopt;

  const int64_t groups = integer_attribute(q.node, "group", 1);
  const int64_t least = groups == 1 ? 1 : q.size() / groups;
  const int64_t blocked = std::lcm(least, kChannelBlock);
  AxisRule rule = q.reading_all("channels");
  rule.step = q.size() % blocked == 0 && q.size() > blocked ? blocked : least;
  for (int input = 1; q.has_input(input); ++input) {
    rule.inputs[input] = Reach{0, q.size(), rule.step};
  }
  if (groups == 1) return rule;
  rule.inputs[0] = Reach{1, groups * (*weight)[1], rule.step / least * (*weight)[1]};
  rule.mend = [least](onnx::NodeProto& node, Span span, const AddIntegers&) {
    set_integer(node, "group", span.length() / least);
  };
  return rule;
}

Result matmul(const Query& q) {
  const Shape* second = q.shape(1);
  if (second == nullptr || second->size() < 2 || q.in.size() < 2) return std::nullopt;
  if (q.axis == q.rank() - 2) return q.following(isize(q.in) - 2, "rows");
  if (q.axis == q.rank() - 1) {
    AxisRule rule = q.reading_all("channels");
    rule.inputs[1] = Reach{isize(*second) - 1, q.size()};
    return rule;
  }
  Result rule = elementwise(q);
  if (rule) rule->by = rule->inputs[1] ? "heads" : q.axis == 0 ? "batch" : "rows";
  return rule;
}

Result gemm(const Query& q) {
  AxisRule rule = q.reading_all(q.axis == 0 ? "rows" : "channels");
  const bool transposed = integer_attribute(q.node, q.axis == 0 ? "transA" : "transB", 0) != 0;
  rule.inputs[q.axis] = Reach{transposed ? 1 - q.axis : q.axis, q.size()};
  return q.broadcast(2, rule) ? Result(rule) : std::nullopt;
}

Result transpose(const Query& q) {
  const Shape order = integers_attribute(q.node, "perm");
  return q.following(order.empty() ? q.rank() - 1 - q.axis : static_cast<int>(order.at(q.axis)));
}

/// The elements of one position along an axis; 0 if not known.
int64_t elements_after(const Shape& shape, int axis) {
  int64_t elements = 1;
  for (int later = axis + 1; later < isize(shape); ++later) {
    elements *= std::max<int64_t>(shape[later], 0);
  }
  return elements;
}

/// The axis follows the one of the input at which the same run of elements begins.
Result reshape(const Query& q) {
  if (std::ranges::count(q.out, -1) > 1 || contains(q.out, 0)) return std::nullopt;
  const int64_t ours = elements_after(q.out, q.axis);
  for (int axis = 0; axis < isize(q.in) && ours > 0; ++axis) {
    const int64_t theirs = elements_after(q.in, axis);
    if (q.in[axis] < 2 || q.in[axis] * theirs != q.size() * ours) continue;
    AxisRule rule = q.reading_all();
    rule.step = std::lcm(ours, theirs) / ours;
    rule.inputs[0] = Reach{axis, q.in[axis], std::lcm(ours, theirs) / theirs};
    rule.mend = [out = q.out, at = q.axis](onnx::NodeProto& node, Span span,
                                           const AddIntegers& add) {
      Shape shape = out;
      shape[at] = span.length();
      node.set_op_type("Reshape");
      node.clear_attribute();
      node.mutable_input()->DeleteSubrange(1, node.input_size() - 1);
      node.add_input(add(shape));
    };
    return rule;
  }
  return std::nullopt;
}

Result concat(const Query& q) {
  return q.axis == q.axis_attribute(0) ? std::nullopt : elementwise(q);
}

Result split(const Query& q) { return q.following_if(q.axis != q.axis_attribute(0)); }

Result slice(const Query& q) {
  const auto axes = q.has_input(3) ? q.graph.values(q.node.input(3)) : std::nullopt;
  return q.following_if(axes && !contains(*axes, q.axis) && !contains(*axes, q.axis - q.rank()));
}

Result gather(const Query& q) {
  if (q.shape(1) == nullptr) return std::nullopt;
  const int64_t first = q.axis_attribute(0);
  const int added = isize(*q.shape(1));
  if (q.axis < first) return q.following(q.axis);
  return q.axis >= first + added ? q.following(q.axis - added + 1) : std::nullopt;
}

/// Only enlarging by a whole factor, in the modes that repeat each position.
Result resize(const Query& q) {
  const auto scales = q.has_input(2) ? q.graph.values(q.node.input(2)) : std::nullopt;
  if (!scales || isize(*scales) != q.rank() || q.has_input(3) ||
      find_attribute(q.node, "axes") != nullptr) {
    return std::nullopt;
  }
  const std::string how = text_attribute(q.node, "mode", "nearest") + " " +
                          text_attribute(q.node, "coordinate_transformation_mode", "half_pixel") +
                          " " + text_attribute(q.node, "nearest_mode", "round_prefer_floor");
  const auto factor = static_cast<int64_t>((*scales)[q.axis]);
  // With other factors, the rounding of a position depends on how far along it is.
  const bool is_exact = factor > 0 && (factor & (factor - 1)) == 0;
  if ((how != "nearest asymmetric floor" && how != "nearest half_pixel round_prefer_floor") ||
      !is_exact || static_cast<double>(factor) != (*scales)[q.axis] || q.in[q.axis] < 0) {
    return std::nullopt;
  }
  AxisRule rule = q.reading_all();
  rule.step = factor;
  rule.inputs[0] = Reach{q.axis, q.in[q.axis]};
  return rule;
}

using Rule = Result (*)(const Query&);

std::map<std::string, Rule> list_rules() {
  const std::vector<std::pair<Rule, const char*>> groups = {
      {elementwise,
       "Abs Add Clip Cos Div Elu Erf Exp Gelu HardSigmoid HardSwish Identity LeakyRelu Log Max "
       "Mean "
       "Min Mish Mul Neg Pow PRelu Reciprocal Relu Selu Sigmoid Sin Softplus Softsign Sqrt Sub Sum "
       "Tanh Where"},
      {batch_norm, "BatchNormalization"},
      {over_image, "GlobalAveragePool GlobalMaxPool InstanceNormalization"},
      {across_channels, "LRN"},
      {softmax, "Softmax LogSoftmax"},
      {layer_norm, "LayerNormalization"},
      {reduction, "ReduceL2 ReduceMax ReduceMean ReduceMin ReduceSum"},
      {pool, "AveragePool MaxPool"},
      {convolution, "Conv"},
      {matmul, "MatMul"},
      {gemm, "Gemm"},
      {transpose, "Transpose"},
      {reshape, "Flatten Reshape Squeeze Unsqueeze"},
      {concat, "Concat"},
      {split, "Split"},
      {slice, "Slice"},
      {gather, "Gather"},
      {resize, "Resize"}};
  std::map<std::string, Rule> rules;
  for (const auto& [rule, types] : groups) {
    std::istringstream words(types);
    for (std::string type; words >> type;) rules[type] = rule;
  }
  return rules;
}

}  // namespace

std::optional<AxisRule> rule_for(const SizedGraph& graph, const onnx::NodeProto& node, int axis) {
  constexpr int64_t kFirstOpsetThatBroadcasts = 7;
  static const std::map<std::string, Rule> rules = list_rules();
  const auto rule = rules.find(node.op_type());
  if (rule == rules.end() || !is_standard(node, rule->first) || node.input_size() == 0 ||
      graph.opset < kFirstOpsetThatBroadcasts ||
      (node.output_size() > 1 && rule->second != split)) {
    return std::nullopt;
  }
  const TensorType* in = graph.type(node.input(0));
  const TensorType* out = graph.type(node.output(0));
  if (in == nullptr || out == nullptr || out->type != DType::kFloat32 ||
      axis >= isize(out->shape) || out->shape[axis] < 2 || contains(out->shape, 0)) {
    return std::nullopt;
  }
  Result found = rule->second({graph, node, out->shape, in->shape, axis});
  return found && found->step < out->shape[axis] ? found : std::nullopt;
}

}  // namespace parapipe
