#include "onnx/layers/translation.h"

namespace parapipe::layers {
namespace {

/// The engines count a tensor's elements in an `int`.
constexpr int64_t kMostElements = std::numeric_limits<int>::max() / sizeof(float);

bool is_float32_or_quantised(DType type) {
  return type == DType::kFloat32 || type == DType::kUint8 || type == DType::kInt8;
}

bool is_of_usable_size(const Sizes& sizes) {
  return !sizes.empty() && std::ranges::min(sizes) > 0 && element_count(sizes) <= kMostElements;
}

}  // namespace

Translation::Translation(const OnnxModel& piece)
    : graph_(piece.proto.graph()), opset_(default_opset(piece.proto)), constants_(piece.weights) {
  for (const onnx::TensorProto& tensor : graph_.initializer()) {
    if (constants_.contains(tensor.name()) || find_dtype(tensor.data_type()) == nullptr) continue;
    constants_[tensor.name()] = tensor_from_proto(tensor);
  }

  for (const onnx::ValueInfoProto& input : graph_.input()) {
    const auto [type, shape] = tensor_type_of(input.type()).value();
    if (!is_float32_or_quantised(type) || !is_of_usable_size(shape)) {
      fail("'{}' is not a float32 or 8-bit tensor of fixed size", input.name());
    }
    network_.inputs.push_back(operands_[input.name()] = isize(network_.operands));
    network_.operands.push_back({shape});
  }
}

Network Translation::finish() && {
  for (const onnx::ValueInfoProto& output : graph_.output()) {
    const auto found = operands_.find(output.name());
    if (found == operands_.end()) fail("the output '{}' is a constant", output.name());

    // The stated sizes are those that the reference engine gives, so this also checks our own.
    const auto [type, shape] = tensor_type_of(output.type()).value();
    if (!is_float32_or_quantised(type) || shape != network_.sizes(found->second)) {
      fail("'{}' is not a float32 or 8-bit tensor of fixed size", output.name());
    }
    network_.outputs.push_back(found->second);
  }
  return std::move(network_);
}

void Translation::require(bool holds, std::string_view problem) const {
  if (!holds) fail("node '{}' ({}): {}", node_->name(), node_->op_type(), problem);
}

bool Translation::has_input(int input) const {
  return input < node_->input_size() && !node_->input(input).empty();
}

int Translation::operand(int input) const {
  require(has_input(input) && operands_.contains(node_->input(input)),
          "an input is constant that must vary");
  return operands_.at(node_->input(input));
}

const Tensor& Translation::constant(int input) const {
  require(has_input(input) && is_constant(input), "an input varies that must be constant");
  return constants_.at(node_->input(input));
}

Constant Translation::floats(int input) const {
  const Tensor& tensor = constant(input);
  require(tensor.type() == DType::kFloat32 && tensor.size() > 0, "its weights are not float32");
  return {std::make_shared<Tensor>(tensor), {tensor.data<float>(), tensor.size()}};
}

std::vector<int64_t> Translation::integers(int input) const {
  const Tensor& tensor = constant(input);
  if (tensor.type() == DType::kInt32) {
    return {tensor.data<int32_t>(), tensor.data<int32_t>() + tensor.size()};
  }
  require(tensor.type() == DType::kInt64, "an input is not a list of integers");
  return {tensor.data<int64_t>(), tensor.data<int64_t>() + tensor.size()};
}

double Translation::scalar(int input) const {
  const Tensor& tensor = constant(input);
  require(tensor.size() == 1 && is_arithmetic(tensor.type()), "a constant is not a single number");
  return element(tensor, 0);
}

Constant Translation::per_channel(int input, int64_t count) const {
  Constant given = floats(input);
  if (std::ssize(given.values()) == count) return given;
  require(given.values().size() == 1, "a constant is not by channel");
  return Constant(std::vector<float>(count, given.values().front()));
}

std::vector<int64_t> Translation::list(int input, std::string_view attribute) const {
  return has_input(input) ? integers(input) : integers_attribute(*node_, attribute);
}

int Translation::axis(int64_t given, int rank) const {
  require(-rank <= given && given < rank, "an axis is out of range");
  return static_cast<int>(given < 0 ? given + rank : given);
}

int Translation::add_constant(Sizes sizes, Constant values) {
  network_.operands.push_back({std::move(sizes), std::move(values)});
  return isize(network_.operands) - 1;
}

int Translation::add_layer(Layer layer, Sizes result) {
  require(is_of_usable_size(result), "its result is a scalar, is empty or is too large");
  if (layer.inputs.empty()) layer.inputs = {operand(0)};
  layer.output = isize(network_.operands);
  layer.origin = fmt::format("node '{}' ({})", node_->name(), node_->op_type());
  network_.operands.push_back({std::move(result)});
  return network_.layers.emplace_back(std::move(layer)).output;
}

}  // namespace parapipe::layers
