// One function for each family of ONNX nodes answers an AxisQuery, and list_rules() maps node types
// to those functions. A rule that is not certain returns nothing, which only means that the node is
// not split along that axis.
#include "onnx/axis_rules.h"

#include <cmath>
#include <sstream>

#include "onnx/nodes.h"

namespace parapipe {
namespace {

/// Convolution kernels work on blocks of up to this many channels, and are slow on a partial block.
constexpr int64_t kChannelBlock = 16;

using MaybeRule = std::optional<AxisRule>;

/// The question that a rule answers: can this node be split along this axis of its result?
struct AxisQuery {
  const SizedGraph& graph;
  const onnx::NodeProto& node;
  /// The shape of the node's first output. A size that is not fixed is -1.
  const Shape& out;
  /// The shape of the node's first input.
  const Shape& in;
  int axis;

  int rank() const { return isize(out); }
  int64_t size() const { return out[axis]; }
  bool has_input(int input) const {
    return input < node.input_size() && !node.input(input).empty();
  }

  /// Returns the shape of an input, or null if it is unknown.
  const Shape* shape(int input) const {
    const TensorType* type = graph.type(node.input(input));
    return type == nullptr ? nullptr : &type->shape;
  }

  /// Returns the node's "axis" attribute, with a negative one counted from the end.
  int64_t axis_attribute(int64_t absent) const {
    const int64_t given = integer_attribute(node, "axis", absent);
    return given < 0 ? given + isize(in) : given;
  }

  /// Returns a rule in which every part reads every input whole, for the caller to narrow.
  AxisRule rule_reading_all_inputs(std::string by = "") const {
    return {std::move(by), 1, std::vector<std::optional<Reach>>(node.input_size())};
  }

  /// Returns a rule in which a part reads the same positions that it computes, along `input_axis`
  /// of the first input. Returns nothing if that axis has another size than the result's.
  MaybeRule follow_input_axis(int input_axis, std::string by = "") const {
    if (input_axis >= isize(in) || in[input_axis] != size()) return std::nullopt;
    AxisRule rule = rule_reading_all_inputs(std::move(by));
    rule.inputs[0] = Reach{input_axis, size()};
    return rule;
  }

  MaybeRule follow_same_axis_if(bool holds) const {
    return holds ? follow_input_axis(axis) : std::nullopt;
  }

  /// Records in `rule` how a part reads an input that is broadcast to the shape of the result. If
  /// the input lacks the axis or has size 1 along it, every part reads it whole. Returns false if
  /// the input's shape is not known well enough to tell.
  bool broadcast(int input, AxisRule& rule) const {
    if (!has_input(input)) return true;
    if (shape(input) == nullptr) return false;
    const int own_axis = axis - (rank() - isize(*shape(input)));
    if (own_axis < 0 || (*shape(input))[own_axis] == 1) return true;
    rule.inputs[input] = Reach{own_axis, size()};
    return (*shape(input))[own_axis] == size();
  }
};

MaybeRule elementwise_rule(const AxisQuery& query) {
  AxisRule rule = query.rule_reading_all_inputs();
  for (int input = 0; input < query.node.input_size(); ++input) {
    if (!query.broadcast(input, rule)) return std::nullopt;
  }
  return rule;
}

/// Only with one scale for the whole tensor.
MaybeRule quantisation_rule(const AxisQuery& query) {
  return query.follow_same_axis_if(has_one_scale(query.graph, query.node));
}

/// The rule for a node whose inputs after the first hold one value for each channel. A split along
/// the channels narrows those inputs too.
MaybeRule per_channel_rule(const AxisQuery& query) {
  MaybeRule rule = query.follow_input_axis(query.axis);
  for (int input = 1; rule && query.axis == 1 && input < query.node.input_size(); ++input) {
    if (query.shape(input) == nullptr || *query.shape(input) != Shape{query.size()}) {
      return std::nullopt;
    }
    rule->inputs[input] = Reach{0, query.size()};
  }
  return rule;
}

MaybeRule batch_norm_rule(const AxisQuery& query) {
  const bool uses_stored_statistics = integer_attribute(query.node, "training_mode", 0) == 0 &&
                                      integer_attribute(query.node, "spatial", 1) == 1;
  return uses_stored_statistics ? per_channel_rule(query) : std::nullopt;
}

/// The rule for a node that combines all pixels of a channel. Only the batch and the channels
/// divide.
MaybeRule whole_image_rule(const AxisQuery& query) {
  return query.axis < 2 ? per_channel_rule(query) : std::nullopt;
}

/// The rule for a node that combines neighbouring channels. Every other axis divides.
MaybeRule across_channels_rule(const AxisQuery& query) {
  return query.follow_same_axis_if(query.axis != 1);
}

/// Softmax divides along any axis that it does not normalise over. From opset 13 it normalises over
/// one axis. Before that, it normalised over that axis and all later ones together.
MaybeRule softmax_rule(const AxisQuery& query) {
  constexpr int64_t kFirstOpsetWithOneAxis = 13;
  if (query.graph.opset >= kFirstOpsetWithOneAxis) {
    return query.follow_same_axis_if(query.axis != query.axis_attribute(-1));
  }
  return query.follow_same_axis_if(query.axis < query.axis_attribute(1));
}

MaybeRule layer_norm_rule(const AxisQuery& query) {
  return query.axis < query.axis_attribute(-1) ? elementwise_rule(query) : std::nullopt;
}

/// The rule for a reduction that keeps its rank. The reduced axes then have size 1, so any axis
/// that is long enough to split is not one of them.
MaybeRule reduction_rule(const AxisQuery& query) {
  return query.follow_same_axis_if(query.rank() == isize(query.in));
}

/// The rule for splitting a convolution or a pool by rows.
///
/// Each output row is computed from a window of input rows, so a part reads a halo beyond its own
/// share of the input. The original padding applies only at the edges of the whole image. Each
/// part therefore gets explicit padding of its own, which is zero where it has real rows to read.
MaybeRule window_rows_rule(const AxisQuery& query, const Shape& kernel) {
  const Windows windows = windows_of(query.node, query.in, kernel);
  const int64_t input_rows = windows.kernel.empty() ? -1 : query.in[2];
  if (input_rows < 0) return std::nullopt;

  // ONNX lists the padding at the start of every axis, and then the padding at the ends.
  const size_t bottom = windows.kernel.size();
  const int64_t top_pad = windows.pads[0];
  const int64_t stride = windows.strides[0];
  const int64_t window_rows = windows.extent(0);
  // With this much padding a window, and so a whole part, could lie outside the image.
  if (std::max(top_pad, windows.pads[bottom]) >= window_rows) return std::nullopt;

  // The rows that a part needs below its share. This is negative if the stride skips rows. Reading
  // the skipped rows anyway can save a copy, and is harmless while they are too few to fill another
  // window. With ceil_mode, though, even a partial window adds an output row.
  const int64_t needed_after = window_rows - stride - top_pad;
  const int64_t harmless_after = std::min<int64_t>(0, needed_after + stride - 1);
  const bool rounds_up = integer_attribute(query.node, "ceil_mode", 0) != 0;
  const int64_t read_after = rounds_up ? needed_after : std::max(needed_after, harmless_after);

  AxisRule rule = query.rule_reading_all_inputs("rows");
  rule.inputs[0] = Reach{2, input_rows, stride, top_pad, read_after};
  rule.adjust = [=](onnx::NodeProto& node, Span span, const AddIntegers&) {
    const int64_t rows_above_image = top_pad - span.from * stride;
    const int64_t rows_below_image = span.to * stride + needed_after - input_rows;
    Shape pads = windows.pads;
    pads[0] = std::max<int64_t>(0, rows_above_image);
    pads[bottom] = std::clamp<int64_t>(rows_below_image, 0, pads[bottom]);
    remove_attribute(node, "auto_pad");
    set_integers(node, "pads", pads);
  };
  return rule;
}

MaybeRule pool_rule(const AxisQuery& query) {
  return query.axis == 2 ? window_rows_rule(query, {}) : query.follow_same_axis_if(query.axis < 2);
}

/// A convolution divides by batch, by rows or by output channels.
///
/// Split by channels, each part takes its own filters and biases, and reads the whole input. A
/// grouped convolution must be split between groups, and a part then reads only the input channels
/// of its groups. Parts begin at whole blocks of channels where the channels divide into several
/// such blocks. That gives the planner fewer choices, but keeps the kernels fast.
MaybeRule convolution_rule(const AxisQuery& query) {
  const Shape* weight = query.shape(1);
  if (weight == nullptr || isize(*weight) != query.rank() || contains(*weight, -1)) {
    return std::nullopt;
  }
  if (query.axis == 0) return query.follow_input_axis(0, "batch");
  if (query.axis == 2) return window_rows_rule(query, {weight->begin() + 2, weight->end()});
  if (query.axis != 1) return std::nullopt;

  const int64_t groups = integer_attribute(query.node, "group", 1);
  if (query.size() % groups != 0) return std::nullopt;
  const int64_t smallest_step = groups == 1 ? 1 : query.size() / groups;
  const int64_t block_step = std::lcm(smallest_step, kChannelBlock);
  AxisRule rule = query.rule_reading_all_inputs("channels");
  const bool has_whole_blocks = query.size() % block_step == 0 && query.size() > block_step;
  rule.step = has_whole_blocks ? block_step : smallest_step;
  for (int input = 1; query.has_input(input); ++input) {
    rule.inputs[input] = Reach{0, query.size(), rule.step};
  }
  if (groups == 1) return rule;

  const int64_t inputs_per_group = (*weight)[1];
  const int64_t groups_per_step = rule.step / smallest_step;
  rule.inputs[0] = Reach{1, groups * inputs_per_group, groups_per_step * inputs_per_group};
  rule.adjust = [smallest_step](onnx::NodeProto& node, Span span, const AddIntegers&) {
    set_integer(node, "group", span.length() / smallest_step);
  };
  return rule;
}

/// The rows of a matrix product come from its first input, and the columns from its second. Any
/// earlier axis is broadcast as in an elementwise node. If the second input has that axis too, each
/// position is a product of its own, as with the heads of attention.
MaybeRule matmul_rule(const AxisQuery& query) {
  const Shape* second = query.shape(1);
  if (second == nullptr || second->size() < 2 || query.in.size() < 2) return std::nullopt;
  if (query.axis == query.rank() - 2) return query.follow_input_axis(isize(query.in) - 2, "rows");
  if (query.axis == query.rank() - 1) {
    AxisRule rule = query.rule_reading_all_inputs("channels");
    rule.inputs[1] = Reach{isize(*second) - 1, query.size()};
    return rule;
  }

  MaybeRule rule = elementwise_rule(query);
  if (!rule) return std::nullopt;
  if (rule->inputs[1]) {
    rule->by = "heads";
  } else {
    rule->by = query.axis == 0 ? "batch" : "rows";
  }
  return rule;
}

/// Axis 0 of the result comes from input 0, and axis 1 from input 1. Either input may be
/// transposed.
MaybeRule gemm_rule(const AxisQuery& query) {
  AxisRule rule = query.rule_reading_all_inputs(query.axis == 0 ? "rows" : "channels");
  const bool transposed =
      integer_attribute(query.node, query.axis == 0 ? "transA" : "transB", 0) != 0;
  rule.inputs[query.axis] = Reach{transposed ? 1 - query.axis : query.axis, query.size()};
  return query.broadcast(2, rule) ? MaybeRule(rule) : std::nullopt;
}

MaybeRule transpose_rule(const AxisQuery& query) {
  const Shape order = integers_attribute(query.node, "perm");
  return query.follow_input_axis(order.empty() ? query.rank() - 1 - query.axis
                                               : static_cast<int>(order.at(query.axis)));
}

/// Returns how many elements one position along `axis` holds, or 0 if a later size is not fixed.
int64_t elements_after(const Shape& shape, int axis) {
  int64_t elements = 1;
  for (int later = axis + 1; later < isize(shape); ++later) {
    elements *= std::max<int64_t>(shape[later], 0);
  }
  return elements;
}

/// The rule for nodes that change a tensor's shape but not the order of its elements.
///
/// An axis of the result matches an axis of the input if both, together with the axes after them,
/// cover the same number of elements. A part can then begin wherever a position begins on both
/// axes, which is at multiples of the least common multiple of their strides. Each part becomes a
/// Reshape to its own constant shape. That shape can leave only one size open, and a 0 in it would
/// mean "copy the input's size".
MaybeRule reshape_rule(const AxisQuery& query) {
  if (std::ranges::count(query.out, -1) > 1 || contains(query.out, 0)) return std::nullopt;
  const int64_t output_stride = elements_after(query.out, query.axis);
  for (int axis = 0; axis < isize(query.in) && output_stride > 0; ++axis) {
    const int64_t input_stride = elements_after(query.in, axis);
    if (query.in[axis] < 2 || query.in[axis] * input_stride != query.size() * output_stride) {
      continue;
    }
    AxisRule rule = query.rule_reading_all_inputs();
    const int64_t elements_per_step = std::lcm(output_stride, input_stride);
    rule.step = elements_per_step / output_stride;
    rule.inputs[0] = Reach{axis, query.in[axis], elements_per_step / input_stride};
    rule.adjust = [out = query.out, at = query.axis](onnx::NodeProto& node, Span span,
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

MaybeRule concat_rule(const AxisQuery& query) {
  return query.axis == query.axis_attribute(0) ? std::nullopt : elementwise_rule(query);
}

MaybeRule split_node_rule(const AxisQuery& query) {
  return query.follow_same_axis_if(query.axis != query.axis_attribute(0));
}

/// A Slice divides along the axes that it leaves alone, so its list of axes must be a constant.
MaybeRule slice_rule(const AxisQuery& query) {
  const auto axes = query.has_input(3) ? query.graph.values(query.node.input(3)) : std::nullopt;
  if (!axes) return std::nullopt;
  const bool is_sliced = contains(*axes, query.axis) || contains(*axes, query.axis - query.rank());
  return query.follow_same_axis_if(!is_sliced);
}

/// A Gather replaces one axis of its data with the axes of its indices. It divides along the data's
/// other axes.
MaybeRule gather_node_rule(const AxisQuery& query) {
  if (query.shape(1) == nullptr) return std::nullopt;
  const int64_t gathered_axis = query.axis_attribute(0);
  const int index_rank = isize(*query.shape(1));
  if (query.axis < gathered_axis) return query.follow_input_axis(query.axis);
  if (query.axis < gathered_axis + index_rank) return std::nullopt;
  return query.follow_input_axis(query.axis - index_rank + 1);
}

/// A Resize divides only if it enlarges the axis by a power of two, in a mode that simply repeats
/// each position. With other factors, the rounding of a position depends on how far along the axis
/// it is, so a part would not match the same span of the whole result.
MaybeRule resize_rule(const AxisQuery& query) {
  const auto scales = query.has_input(2) ? query.graph.values(query.node.input(2)) : std::nullopt;
  if (!scales || isize(*scales) != query.rank() || query.has_input(3) ||
      find_attribute(query.node, "axes") != nullptr) {
    return std::nullopt;
  }

  const std::string modes =
      text_attribute(query.node, "mode", "nearest") + " " +
      text_attribute(query.node, "coordinate_transformation_mode", "half_pixel") + " " +
      text_attribute(query.node, "nearest_mode", "round_prefer_floor");
  const bool repeats_positions =
      modes == "nearest asymmetric floor" || modes == "nearest half_pixel round_prefer_floor";

  const double scale = (*scales)[query.axis];
  const auto factor = static_cast<int64_t>(scale);
  const bool is_power_of_two =
      factor > 0 && (factor & (factor - 1)) == 0 && static_cast<double>(factor) == scale;
  if (!repeats_positions || !is_power_of_two || query.in[query.axis] < 0) return std::nullopt;

  AxisRule rule = query.rule_reading_all_inputs();
  rule.step = factor;
  rule.inputs[0] = Reach{query.axis, query.in[query.axis]};
  return rule;
}

using RuleFunction = MaybeRule (*)(const AxisQuery&);

/// Returns the rule for each node type. To make another type divisible, add it here.
std::map<std::string, RuleFunction> list_rules() {
  const std::vector<std::pair<RuleFunction, const char*>> groups = {
      {elementwise_rule,
       "Abs Add Clip Cos Div Elu Erf Exp Gelu HardSigmoid HardSwish Identity LeakyRelu Log Max "
       "Mean Min Mish Mul Neg Pow PRelu Reciprocal Relu Selu Sigmoid Sin Softplus Softsign Sqrt "
       "Sub Sum Tanh Where"},
      {quantisation_rule, "QuantizeLinear"},
      {batch_norm_rule, "BatchNormalization"},
      {whole_image_rule, "GlobalAveragePool GlobalMaxPool InstanceNormalization"},
      {across_channels_rule, "LRN"},
      {softmax_rule, "Softmax LogSoftmax"},
      {layer_norm_rule, "LayerNormalization"},
      {reduction_rule, "ReduceL2 ReduceMax ReduceMean ReduceMin ReduceSum"},
      {pool_rule, "AveragePool MaxPool"},
      {convolution_rule, "Conv"},
      {matmul_rule, "MatMul"},
      {gemm_rule, "Gemm"},
      {transpose_rule, "Transpose"},
      {reshape_rule, "Flatten Reshape Squeeze Unsqueeze"},
      {concat_rule, "Concat"},
      {split_node_rule, "Split"},
      {slice_rule, "Slice"},
      {gather_node_rule, "Gather"},
      {resize_rule, "Resize"}};

  std::map<std::string, RuleFunction> rules;
  for (const auto& [rule, types] : groups) {
    std::istringstream words(types);
    for (std::string type; words >> type;) rules[type] = rule;
  }
  return rules;
}

}  // namespace

bool has_one_scale(const SizedGraph& graph, const onnx::NodeProto& node) {
  const auto is_constant = [&](const std::string& tensor) {
    return tensor.empty() || graph.is_constant(tensor);
  };
  const std::optional<std::vector<double>> scales = graph.values(node.input(1));
  return scales && scales->size() == 1 &&
         std::all_of(node.input().begin() + 1, node.input().end(), is_constant);
}

std::optional<AxisRule> rule_for(const SizedGraph& graph, const onnx::NodeProto& node, int axis) {
  constexpr int64_t kFirstOpsetThatBroadcasts = 7;
  static const std::map<std::string, RuleFunction> rules = list_rules();
  const auto rule = rules.find(node.op_type());
  if (rule == rules.end() || !is_standard(node, rule->first) || node.input_size() == 0 ||
      graph.opset < kFirstOpsetThatBroadcasts ||
      (node.output_size() > 1 && rule->second != split_node_rule)) {
    return std::nullopt;
  }

  // The rules themselves may assume float32 values, and a result whose axis has a fixed size of at
  // least 2.
  const TensorType* in = graph.type(node.input(0));
  const TensorType* out = graph.type(node.output(0));
  if (in == nullptr || out == nullptr || (is_quantize(node) ? in : out)->type != DType::kFloat32 ||
      axis >= isize(out->shape) || out->shape[axis] < 2 || contains(out->shape, 0)) {
    return std::nullopt;
  }

  // A step as long as the axis would allow only one part.
  MaybeRule found = rule->second({graph, node, out->shape, in->shape, axis});
  return found && found->step < out->shape[axis] ? found : std::nullopt;
}

}  // namespace parapipe
