// The numbers of the parameters are those of ncnn's documentation, in
// docs/developer-guide/operators.md.
#include "backends/ncnn/module/steps.h"

#include <algorithm>
#include <numbers>
#include <numeric>
#include <ranges>

namespace parapipe::ncnn_module {
namespace {

using layers::Activation;
using Parameters = std::map<int, Kernel::Parameter>;

/// The values of BinaryOp's first parameter. Some have another for swapped operands.
enum class Arithmetic : int64_t {
  kAdd = 0,
  kSubtract = 1,
  kMultiply = 2,
  kDivide = 3,
  kMaximum = 4,
  kMinimum = 5,
  kSubtractFrom = 7,
  kDivideInto = 8,
};

Kernel::Parameter whole(auto number) { return static_cast<int64_t>(number); }

/// Arithmetic whose second operand is one number.
Kernel with_number(Arithmetic arithmetic, float number) {
  return {"BinaryOp", {{0, whole(arithmetic)}, {1, whole(1)}, {2, number}}};
}

void require(bool holds, const Layer& layer, const std::string& problem) {
  if (!holds) throw std::runtime_error(layer.origin + ": " + problem);
}

/// The kernel that applies an activation by itself.
Kernel activation_kernel(const Layer& layer) {
  constexpr int64_t kExp = 7;
  constexpr int64_t kRound = 18;

  const auto [kind, alpha, beta] = layer.activation;
  const Parameters both = {{0, alpha}, {1, beta}};
  switch (kind) {
    case Activation::Kind::kClamp:
      return layer.activation.is_relu() ? Kernel{"ReLU"} : Kernel{"Clip", both};
    case Activation::Kind::kLeakyRelu:
      return {"ReLU", {{0, alpha}}};
    case Activation::Kind::kElu:
      return {"ELU", {{0, alpha}}};
    case Activation::Kind::kHardSigmoid:
      return {"HardSigmoid", both};
    case Activation::Kind::kHardSwish:
      return {"HardSwish", both};
    case Activation::Kind::kSigmoid:
      return {"Sigmoid"};
    case Activation::Kind::kSilu:
      return {"Swish"};
    case Activation::Kind::kTanh:
      return {"TanH"};
    case Activation::Kind::kMish:
      return {"Mish"};
    case Activation::Kind::kErf:
      return {"Erf"};
    case Activation::Kind::kGelu:
      return {"GELU"};
    case Activation::Kind::kExp:
      return {"UnaryOp", {{0, kExp}}};
    case Activation::Kind::kRound:
      return {"UnaryOp", {{0, kRound}}};
    case Activation::Kind::kIdentity:
    case Activation::Kind::kSoftplus:
      break;
  }
  throw std::runtime_error(layer.origin + ": its activation is not covered");
}

/// A convolution applies some activations itself. Returns whether this is one of them.
bool take_activation(const Activation& activation, Kernel& kernel) {
  const std::map<Activation::Kind, int> numbers = {{Activation::Kind::kLeakyRelu, 2},
                                                   {Activation::Kind::kClamp, 3},
                                                   {Activation::Kind::kSigmoid, 4},
                                                   {Activation::Kind::kHardSwish, 6}};
  if (!numbers.contains(activation.kind)) return false;
  kernel.parameters[9] = whole(activation.is_relu() ? 1 : numbers.at(activation.kind));
  kernel.parameters[10] = std::vector{activation.alpha, activation.beta};
  return true;
}

Kernel reshape_kernel(const Sizes& sizes) {
  // The parameters for the axes, outermost first, by their number.
  const std::vector<std::vector<int>> numbers = {{}, {0}, {1, 0}, {2, 1, 0}, {2, 11, 1, 0}};
  Kernel kernel{.type = "Reshape", .result_sizes = sizes};
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    kernel.parameters[numbers[sizes.size()][axis]] = sizes[axis];
  }
  return kernel;
}

/// Finds the kernels of one layer.
class KernelChoice {
 public:
  KernelChoice(const Network& network, Layer& layer)
      : network_(network),
        layer_(layer),
        in_(network.sizes(layer.inputs.front())),
        out_(network.sizes(layer.output)),
        axis_(in_.axis(layer.axis)) {}

  std::vector<Kernel> kernels() {
    constexpr size_t kMostAxes = 4;
    require(std::max(in_.sizes.size(), out_.sizes.size()) <= kMostAxes, layer_,
            "it has too many axes");

    std::vector<Kernel> chosen = computing_kernels();
    const bool may_take_activation = layer_.kind == Layer::Kind::kConvolution ||
                                     layer_.kind == Layer::Kind::kTransposedConvolution;
    const bool is_done =
        layer_.activation.kind == Activation::Kind::kIdentity ||
        (may_take_activation && take_activation(layer_.activation, chosen.front()));
    if (!is_done) chosen.push_back(activation_kernel(layer_));

    std::vector<Sizes> given;
    given.reserve(layer_.inputs.size());
    for (const int input : layer_.inputs) given.push_back(Samples(network_.sizes(input)).sizes);
    for (Kernel& kernel : chosen) {
      if (kernel.result_sizes.empty()) kernel.result_sizes = out_.sizes;
      kernel.input_sizes = std::exchange(given, {kernel.result_sizes});
    }
    return chosen;
  }

 private:
  std::vector<Kernel> computing_kernels() {
    const std::vector<float>& numbers = layer_.numbers;
    const std::array<int64_t, 4>& pads = layer_.window.pads;
    switch (layer_.kind) {
      case Layer::Kind::kConvolution:
        return convolution();
      case Layer::Kind::kTransposedConvolution:
        return {transposed_convolution()};
      case Layer::Kind::kDense:
        return dense();
      case Layer::Kind::kMatMul:
        return {{"MatMul"}};
      case Layer::Kind::kMaxPool:
      case Layer::Kind::kAveragePool:
        return pool();
      case Layer::Kind::kScale:
        return {scale()};
      case Layer::Kind::kPRelu:
        require(in_.has_batch_axis, layer_, "a matrix is not covered");
        return {{"PReLU", {{0, in_.sizes.front()}}, {layer_.weights}}};
      case Layer::Kind::kAdd:
        return {arithmetic(Arithmetic::kAdd, Arithmetic::kAdd)};
      case Layer::Kind::kSubtract:
        return {arithmetic(Arithmetic::kSubtract, Arithmetic::kSubtractFrom)};
      case Layer::Kind::kMultiply:
        return {arithmetic(Arithmetic::kMultiply, Arithmetic::kMultiply)};
      case Layer::Kind::kDivide:
        return {arithmetic(Arithmetic::kDivide, Arithmetic::kDivideInto)};
      case Layer::Kind::kMaximum:
        return {arithmetic(Arithmetic::kMaximum, Arithmetic::kMaximum)};
      case Layer::Kind::kMinimum:
        return {arithmetic(Arithmetic::kMinimum, Arithmetic::kMinimum)};
      case Layer::Kind::kActivation:
        return {};
      case Layer::Kind::kSoftmax:
        require(axis_ >= 0, layer_, "the axis of the batch is not covered");
        return {{"Softmax", {{0, whole(axis_)}, {1, whole(1)}}}};
      case Layer::Kind::kLayerNorm:
        return {
            {"LayerNorm", {{0, in_.sizes.back()}, {1, numbers[0]}}, {layer_.weights, layer_.bias}}};
      case Layer::Kind::kLocalResponseNorm:
        return {
            {"LRN",
             {{1, layer_.window.kernel[0]}, {2, numbers[0]}, {3, numbers[1]}, {4, numbers[2]}}}};
      case Layer::Kind::kConcat:
        if (axis_ < 0) return {};
        return {{"Concat", {{0, whole(axis_)}}}};
      case Layer::Kind::kSlice:
        if (axis_ < 0) return {};
        return {slice()};
      case Layer::Kind::kReshape:
        return {reshape_kernel(in_.count == out_.count ? out_.sizes : in_.sizes)};
      case Layer::Kind::kTranspose:
        return transposition();
      case Layer::Kind::kPad:
        return {
            {"Padding", {{0, pads[0]}, {1, pads[2]}, {2, pads[1]}, {3, pads[3]}, {5, numbers[0]}}}};
      case Layer::Kind::kResizeNearest:
      case Layer::Kind::kResizeLinear:
      case Layer::Kind::kResizeLinearByCorners:
        break;
    }
    return {{"Interp",
             {{0, whole(layer_.kind == Layer::Kind::kResizeNearest ? 1 : 2)},
              {3, out_.sizes[1]},
              {4, out_.sizes[2]},
              {6, whole(layer_.kind == Layer::Kind::kResizeLinearByCorners)}}}};
  }

  /// Both kinds of convolution number these parameters alike. Those with groups are all called
  /// depthwise.
  Kernel sliding_kernel(const std::string& type) const {
    const layers::Window& window = layer_.window;
    return {layer_.groups == 1 ? type : type + "DepthWise",
            {{0, out_.sizes.front()},
             {11, window.kernel[0]},
             {1, window.kernel[1]},
             {12, window.dilations[0]},
             {2, window.dilations[1]},
             {13, window.strides[0]},
             {3, window.strides[1]},
             {14, window.pads[0]},
             {4, window.pads[1]},
             {16, window.pads[2]},
             {15, window.pads[3]},
             {5, whole(1)},
             {6, whole(layer_.weights.values().size())},
             {7, layer_.groups}},
            {layer_.weights, layer_.bias}};
  }

  /// For an input that is one vector, whatever its axes.
  std::vector<Kernel> product_with_vector() const {
    const int64_t outputs = layers::element_count(out_.sizes);
    return {
        {.type = "InnerProduct",
         .parameters = {{0, outputs}, {1, whole(1)}, {2, whole(layer_.weights.values().size())}},
         .weights = {layer_.weights, layer_.bias},
         .result_sizes = {outputs}},
        reshape_kernel(out_.sizes)};
  }

  std::vector<Kernel> convolution() const {
    const bool is_one_pixel = in_.sizes[1] * in_.sizes[2] * out_.sizes[1] * out_.sizes[2] == 1 &&
                              layer_.window.pads == layers::Window().pads;
    if (is_one_pixel && layer_.groups == 1) return product_with_vector();
    return {sliding_kernel("Convolution")};
  }

  Kernel transposed_convolution() const {
    const layers::Window& window = layer_.window;
    const auto added = [&](int axis) {
      const int64_t covered =
          (in_.sizes[axis + 1] - 1) * window.strides[axis] + window.extent(axis);
      return out_.sizes[axis + 1] + window.pads[axis] + window.pads[axis + 2] - covered;
    };
    Kernel kernel = sliding_kernel("Deconvolution");
    kernel.parameters[19] = added(0);
    kernel.parameters[18] = added(1);
    return kernel;
  }

  std::vector<Kernel> dense() const {
    constexpr int64_t kBiasByColumn = 4;
    const int64_t inputs = in_.sizes.back();
    const int64_t outputs = out_.sizes.back();
    const int64_t rows = layers::element_count(in_.sizes) / inputs;
    if (rows == 1) {
      std::vector<Kernel> kernels = product_with_vector();
      kernels.insert(kernels.begin(), reshape_kernel({inputs}));
      return kernels;
    }

    const Kernel product{.type = "Gemm",
                         .parameters = {{3, whole(1)},
                                        {5, whole(1)},
                                        {6, whole(1)},
                                        {8, outputs},
                                        {9, inputs},
                                        {10, kBiasByColumn}},
                         .weights = {layer_.weights, layer_.bias},
                         .result_sizes = {rows, outputs}};
    if (in_.sizes.size() == 2) return {product};
    return {reshape_kernel({rows, inputs}), product, reshape_kernel(out_.sizes)};
  }

  // What a partial last window lacks is added to the padding, which neither kind of pool counts.
  std::vector<Kernel> pool() const {
    constexpr int64_t kOnlyStatedPadding = 1;
    const layers::Window& window = layer_.window;
    const Kernel::Parameter kind = whole(layer_.kind == Layer::Kind::kAveragePool);
    if (window.kernel == std::array{in_.sizes[1], in_.sizes[2]} &&
        window.pads == layers::Window().pads) {
      return {{.type = "Pooling",
               .parameters = {{0, kind}, {4, whole(1)}},
               .result_sizes = {in_.sizes.front()}},
              reshape_kernel(out_.sizes)};
    }

    const auto padding_at_end = [&](int axis) {
      const int64_t covered =
          (out_.sizes[axis + 1] - 1) * window.strides[axis] + window.kernel[axis];
      return std::max(window.pads[axis + 2], covered - in_.sizes[axis + 1] - window.pads[axis]);
    };
    return {{"Pooling",
             {{0, kind},
              {11, window.kernel[0]},
              {1, window.kernel[1]},
              {12, window.strides[0]},
              {2, window.strides[1]},
              {13, window.pads[0]},
              {3, window.pads[1]},
              {15, padding_at_end(0)},
              {14, padding_at_end(1)},
              {5, kOnlyStatedPadding},
              {6, whole(window.counts_pads)}}}};
  }

  /// It is a batch norm whose mean is 0 and whose variance is 1.
  Kernel scale() const {
    require(in_.has_batch_axis, layer_, "a matrix is not covered");
    const int64_t channels = in_.sizes.front();
    return {"BatchNorm",
            {{0, channels}},
            {layer_.weights, layers::Constant(std::vector<float>(channels, 0)),
             layers::Constant(std::vector<float>(channels, 1)), layer_.bias}};
  }

  /// An operand that is a single constant becomes a parameter, and is no longer an input.
  Kernel arithmetic(Arithmetic plain, Arithmetic swapped) {
    for (int side = 0; side < 2; ++side) {
      const std::span<const float> values =
          network_.operands[layer_.inputs[side]].constant.values();
      if (values.size() != 1) continue;
      layer_.inputs.erase(layer_.inputs.begin() + side);
      return with_number(side == 0 ? swapped : plain, values[0]);
    }
    return {"BinaryOp", {{0, whole(plain)}}};
  }

  Kernel slice() const {
    const auto start = static_cast<int>(layer_.start);
    const auto end = static_cast<int>(start + out_.sizes[axis_]);
    return {"Crop", {{9, std::vector{start}}, {10, std::vector{end}}, {11, std::vector{axis_}}}};
  }

  // The batch's axis may move only if it has size 1, which leaves the order of the elements alone.
  // ncnn numbers the orders of the other axes alphabetically.
  std::vector<Kernel> transposition() const {
    require(!in_.has_batch_axis || layer_.order.front() == 0 || in_.count == 1, layer_,
            "moving the axis of the batch is not covered");
    std::vector<int> order;
    Kernel kernel{"Permute"};
    for (const int64_t of_whole : layer_.order) {
      const int axis = in_.axis(static_cast<int>(of_whole));
      if (axis < 0) continue;
      order.push_back(axis);
      kernel.result_sizes.push_back(in_.sizes[axis]);
    }

    int64_t number = 0;
    while (std::ranges::prev_permutation(order).found) ++number;
    kernel.parameters[0] = number;
    if (in_.count != out_.count || kernel.result_sizes == out_.sizes) return {kernel};
    return {kernel, reshape_kernel(out_.sizes)};
  }

  const Network& network_;
  Layer& layer_;
  Samples in_;
  Samples out_;
  int axis_;
};

}  // namespace

std::vector<Kernel> gelu_from_erf() {
  std::vector<Kernel> kernels = {with_number(Arithmetic::kDivide, std::numbers::sqrt2_v<float>),
                                 {"Erf"},
                                 with_number(Arithmetic::kAdd, 1),
                                 with_number(Arithmetic::kDivide, 2),
                                 {"BinaryOp", {{0, whole(Arithmetic::kMultiply)}}}};
  kernels.front().keeps_input = true;
  return kernels;
}

std::vector<Step> plan_steps(const Network& network) {
  std::vector<Step> steps;
  for (Layer layer : network.layers) {
    std::vector<Kernel> kernels = KernelChoice(network, layer).kernels();
    layer.weights = layer.bias = {};
    steps.push_back({std::move(layer), {}, std::move(kernels)});
  }

  std::vector<bool> is_read_later(network.operands.size(), false);
  for (const int output : network.outputs) is_read_later[output] = true;
  for (Step& step : std::views::reverse(steps)) {
    for (const int input : step.layer.inputs) {
      if (!is_read_later[input]) step.last_reads.push_back(input);
      is_read_later[input] = true;
    }
  }
  return steps;
}

bool regroups_samples(const Network& network, const Step& step) {
  const Layer& layer = step.layer;
  return (layer.kind == Layer::Kind::kReshape || layer.kind == Layer::Kind::kTranspose) &&
         Samples(network.sizes(layer.inputs.front())).count !=
             Samples(network.sizes(layer.output)).count;
}

}  // namespace parapipe::ncnn_module
