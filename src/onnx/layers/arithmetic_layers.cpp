// The rules for nodes that work element by element: arithmetic, activations and quantisation.
#include "onnx/layers/translation.h"

namespace parapipe::layers {
namespace {

Sizes sizes_of_any(const Translation& at, int input) {
  return at.is_constant(input) ? at.constant(input).shape() : at.sizes(input);
}

/// The node's input as an operand of this rank, with axes of size 1 added in front.
int operand_of_rank(Translation& at, int input, size_t rank) {
  Sizes sizes = sizes_of_any(at, input);
  const bool has_that_rank = sizes.size() == rank;
  sizes.insert(sizes.begin(), rank - sizes.size(), 1);

  if (at.is_constant(input)) return at.add_constant(sizes, at.floats(input));
  if (has_that_rank) return at.operand(input);
  return at.add_layer({Layer::Kind::kReshape, {at.operand(input)}}, sizes);
}

/// Appends a layer on two operands of the same rank.
int add_arithmetic(Translation& at, Layer::Kind kind, int first, int second) {
  Sizes result = at.sizes_of(first);
  const Sizes other = at.sizes_of(second);
  for (int axis = 0; axis < isize(result); ++axis) {
    at.require(result[axis] == other[axis] || std::min(result[axis], other[axis]) == 1,
               "its inputs do not broadcast");
    result[axis] = std::max(result[axis], other[axis]);
  }
  return at.add_layer({kind, {first, second}}, result);
}

int add_arithmetic_by_number(Translation& at, Layer::Kind kind, int operand, double number) {
  const Sizes ones(at.sizes_of(operand).size(), 1);
  const Constant value(std::vector{static_cast<float>(number)});
  return add_arithmetic(at, kind, operand, at.add_constant(ones, value));
}

int add_activation(Translation& at, int operand, Activation activation) {
  return at.add_layer(
      {.kind = Layer::Kind::kActivation, .inputs = {operand}, .activation = activation},
      at.sizes_of(operand));
}

// Sum, Max and Min may have any number of inputs.
template <Layer::Kind kKind>
void translate_arithmetic(Translation& at) {
  size_t rank = 0;
  for (int input = 0; input < at.node().input_size(); ++input) {
    rank = std::max(rank, sizes_of_any(at, input).size());
  }
  at.require(!at.is_constant(0) || (at.has_input(1) && !at.is_constant(1)),
             "its first inputs are both constant");

  int result = operand_of_rank(at, 0, rank);
  for (int input = 1; input < at.node().input_size(); ++input) {
    result = add_arithmetic(at, kKind, result, operand_of_rank(at, input, rank));
  }
  at.set_output(result);
}

void translate_negation(Translation& at) {
  at.set_output(add_arithmetic_by_number(at, Layer::Kind::kMultiply, at.operand(0), -1));
}

void translate_power(Translation& at) {
  at.require(at.scalar(1) == 2, "only a square is covered");
  at.set_output(add_arithmetic(at, Layer::Kind::kMultiply, at.operand(0), at.operand(0)));
}

void emit_activation(Translation& at, Activation activation) {
  at.set_output(add_activation(at, at.operand(0), activation));
}

template <Activation::Kind kKind>
void translate_activation(Translation& at) {
  emit_activation(at, {kKind});
}

void translate_relu(Translation& at) {
  emit_activation(at, {Activation::Kind::kClamp, 0, Activation::kNoBound});
}

// The bounds are inputs in newer opsets, and attributes in older ones.
void translate_clip(Translation& at) {
  const auto bound = [&](int input, const char* attribute, float absent) {
    const double given =
        at.has_input(input) ? at.scalar(input) : real_attribute(at.node(), attribute, absent);
    return std::clamp(static_cast<float>(given), -Activation::kNoBound, Activation::kNoBound);
  };
  const float least = bound(1, "min", -Activation::kNoBound);
  const float most = bound(2, "max", Activation::kNoBound);
  at.require(least <= most, "its bounds are not covered");
  emit_activation(at, {Activation::Kind::kClamp, least, most});
}

void translate_leaky_relu(Translation& at) {
  emit_activation(at, {Activation::Kind::kLeakyRelu, real_attribute(at.node(), "alpha", 0.01F)});
}

void translate_elu(Translation& at) {
  emit_activation(at, {Activation::Kind::kElu, real_attribute(at.node(), "alpha", 1)});
}

void translate_hard_sigmoid(Translation& at) {
  const float slope = real_attribute(at.node(), "alpha", 0.2F);
  at.require(slope > 0, "only a rising slope is covered");
  emit_activation(at,
                  {Activation::Kind::kHardSigmoid, slope, real_attribute(at.node(), "beta", 0.5F)});
}

void translate_hard_swish(Translation& at) {
  emit_activation(at, {Activation::Kind::kHardSwish, 1.0F / 6, 0.5F});
}

void translate_gelu(Translation& at) {
  at.require(text_attribute(at.node(), "approximate", "none") == "none",
             "only the exact form is covered");
  emit_activation(at, {Activation::Kind::kGelu});
}

void translate_prelu(Translation& at) {
  const Sizes sizes = at.sizes(0);
  const Tensor& slopes = at.constant(1);
  const int channel_axis = isize(slopes.shape()) - isize(sizes) + 1;
  const bool is_by_channel = sizes.size() > 1 && channel_axis >= 0 &&
                             channel_axis < isize(slopes.shape()) &&
                             slopes.shape()[channel_axis] == sizes[1];
  if (slopes.size() == 1) {
    return emit_activation(at, {Activation::Kind::kLeakyRelu, at.floats(1).values().front()});
  }
  at.require(is_by_channel, "its slopes are not by channel");
  at.emit({.kind = Layer::Kind::kPRelu, .weights = at.per_channel(1, sizes[1])}, sizes);
}

// A quantised tensor is held as the floats of its integers, and these two rules do just what ONNX
// defines. The layers in between then compute in float32.
void translate_quantisation(Translation& at) {
  const int64_t stated = integer_attribute(at.node(), "output_dtype", onnx::TensorProto::UINT8);
  const DType type = at.has_input(2) ? at.constant(2).type() : static_cast<DType>(stated);
  at.require(
      (type == DType::kUint8 || type == DType::kInt8) && at.constant(1).type() == DType::kFloat32,
      "only 8-bit integers are covered");
  const float least = type == DType::kInt8 ? -128 : 0;

  int result = add_arithmetic_by_number(at, Layer::Kind::kDivide, at.operand(0), at.scalar(1));
  result = add_activation(at, result, {Activation::Kind::kRound});
  if (at.has_input(2) && at.scalar(2) != 0) {
    result = add_arithmetic_by_number(at, Layer::Kind::kAdd, result, at.scalar(2));
  }
  at.set_output(add_activation(at, result, {Activation::Kind::kClamp, least, least + 255}));
}

void translate_dequantisation(Translation& at) {
  at.require(at.constant(1).type() == DType::kFloat32, "only a float32 result is covered");
  int result = at.operand(0);
  if (at.has_input(2) && at.scalar(2) != 0) {
    result = add_arithmetic_by_number(at, Layer::Kind::kSubtract, result, at.scalar(2));
  }
  at.set_output(add_arithmetic_by_number(at, Layer::Kind::kMultiply, result, at.scalar(1)));
}

// Every operand is float32 already, so this changes at most how the numbers are seen.
void translate_cast(Translation& at) {
  at.require(integer_attribute(at.node(), "to", 0) == onnx::TensorProto::FLOAT,
             "only a cast to float32 is covered");
  at.set_output(at.operand(0));
}

}  // namespace

NodeRules arithmetic_layers() {
  return {{"Add", translate_arithmetic<Layer::Kind::kAdd>},
          {"Cast", translate_cast},
          {"Clip", translate_clip},
          {"DequantizeLinear", translate_dequantisation},
          {"Div", translate_arithmetic<Layer::Kind::kDivide>},
          {"Elu", translate_elu},
          {"Erf", translate_activation<Activation::Kind::kErf>},
          {"Exp", translate_activation<Activation::Kind::kExp>},
          {"Gelu", translate_gelu},
          {"HardSigmoid", translate_hard_sigmoid},
          {"HardSwish", translate_hard_swish},
          {"LeakyRelu", translate_leaky_relu},
          {"Max", translate_arithmetic<Layer::Kind::kMaximum>},
          {"Min", translate_arithmetic<Layer::Kind::kMinimum>},
          {"Mish", translate_activation<Activation::Kind::kMish>},
          {"Mul", translate_arithmetic<Layer::Kind::kMultiply>},
          {"Neg", translate_negation},
          {"Pow", translate_power},
          {"PRelu", translate_prelu},
          {"QuantizeLinear", translate_quantisation},
          {"Relu", translate_relu},
          {"Sigmoid", translate_activation<Activation::Kind::kSigmoid>},
          {"Softplus", translate_activation<Activation::Kind::kSoftplus>},
          {"Sub", translate_arithmetic<Layer::Kind::kSubtract>},
          {"Sum", translate_arithmetic<Layer::Kind::kAdd>},
          {"Tanh", translate_activation<Activation::Kind::kTanh>}};
}

}  // namespace parapipe::layers
