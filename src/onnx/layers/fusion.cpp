#include "onnx/layers/fusion.h"

#include <cmath>
#include <numbers>
#include <optional>
#include <ranges>

#include "base/base.h"

namespace parapipe::layers {
namespace {

/// Which layer makes each operand, and how many read it. An output of the network counts as read.
class LayerGraph {
 public:
  explicit LayerGraph(Network& network)
      : network_(network),
        makers_(network.operands.size(), nullptr),
        reader_counts_(network.operands.size(), 0) {
    for (const int output : network.outputs) ++reader_counts_[output];
    for (Layer& layer : network.layers) {
      makers_[layer.output] = &layer;
      for (const int input : layer.inputs) ++reader_counts_[input];
    }
  }

  const Operand& operand(int index) const { return network_.operands[index]; }

  /// The layer that makes the operand, if it is of this kind.
  const Layer* maker(int operand, Layer::Kind kind) const {
    const Layer* layer = makers_[operand];
    return layer != nullptr && layer->kind == kind ? layer : nullptr;
  }

  /// The layer that makes the operand, if it may be changed to take on the next step as well. No
  /// other layer may read its result, and it must not end in an activation yet.
  Layer* changeable_maker(int operand) const {
    Layer* layer = makers_[operand];
    const bool is_open = layer != nullptr && layer->activation.kind == Activation::Kind::kIdentity;
    return is_open && reader_counts_[operand] == 1 ? layer : nullptr;
  }

  /// Lets `earlier` make the result of `later`, which is left with one that nothing reads.
  void hand_over(Layer& later, Layer& earlier) {
    makers_[later.output] = &earlier;
    std::swap(earlier.output, later.output);
  }

 private:
  Network& network_;
  std::vector<Layer*> makers_;
  std::vector<int> reader_counts_;
};

void drop_unread_layers(Network& network) {
  std::vector<bool> is_read(network.operands.size(), false);
  for (const int output : network.outputs) is_read[output] = true;
  for (const Layer& layer : std::views::reverse(network.layers)) {
    if (!is_read[layer.output]) continue;
    for (const int input : layer.inputs) is_read[input] = true;
  }
  std::erase_if(network.layers, [&](const Layer& layer) { return !is_read[layer.output]; });
}

// These two look back through one layer, and return what it reads. They give kNone if the operand
// is kNone or is made in any other way, so that they can be chained.

int before_activation(const LayerGraph& graph, int operand, Activation::Kind kind) {
  const Layer* layer = operand == kNone ? nullptr : graph.maker(operand, Layer::Kind::kActivation);
  return layer != nullptr && layer->activation.kind == kind ? layer->inputs.front() : kNone;
}

int before_number(const LayerGraph& graph, int operand, Layer::Kind kind, double number) {
  constexpr double kRounding = 1e-6;
  const Layer* layer = operand == kNone ? nullptr : graph.maker(operand, kind);
  const int sides = kind == Layer::Kind::kDivide ? 1 : 2;
  for (int side = 0; layer != nullptr && side < sides; ++side) {
    const std::span<const float> values = graph.operand(layer->inputs[1 - side]).constant.values();
    if (values.size() == 1 && std::abs(values[0] - number) < kRounding) return layer->inputs[side];
  }
  return kNone;
}

/// Whether `gate` is 1 + erf(x / sqrt(2)).
bool is_gelu_gate(const LayerGraph& graph, int gate, int x) {
  using std::numbers::sqrt2;
  const int erf = before_number(graph, gate, Layer::Kind::kAdd, 1);
  const int scaled = before_activation(graph, erf, Activation::Kind::kErf);
  return x != kNone && (before_number(graph, scaled, Layer::Kind::kDivide, sqrt2) == x ||
                        before_number(graph, scaled, Layer::Kind::kMultiply, 1 / sqrt2) == x);
}

/// A function of one operand, which can stand in for a product.
struct Gated {
  int input;
  Activation activation;
};

std::optional<Gated> as_gated(const LayerGraph& graph, int x, int gate) {
  using Kind = Activation::Kind;
  if (before_activation(graph, gate, Kind::kSigmoid) == x) return Gated{x, {Kind::kSilu}};
  if (before_activation(graph, before_activation(graph, gate, Kind::kTanh), Kind::kSoftplus) == x) {
    return Gated{x, {Kind::kMish}};
  }
  if (before_activation(graph, gate, Kind::kHardSigmoid) == x) {
    const Activation& sigmoid = graph.maker(gate, Layer::Kind::kActivation)->activation;
    return Gated{x, {Kind::kHardSwish, sigmoid.alpha, sigmoid.beta}};
  }

  // The half of a GELU is applied to x first, or else to the product last.
  const int whole = before_number(graph, x, Layer::Kind::kMultiply, 0.5);
  if (is_gelu_gate(graph, gate, whole)) return Gated{whole, {Kind::kGelu}};

  const std::span<const float> factor = graph.operand(gate).constant.values();
  const Layer* product = graph.maker(x, Layer::Kind::kMultiply);
  if (factor.size() != 1 || factor[0] != 0.5F || product == nullptr) return std::nullopt;
  for (int side = 0; side < 2; ++side) {
    const int input = product->inputs[side];
    if (is_gelu_gate(graph, product->inputs[1 - side], input)) return Gated{input, {Kind::kGelu}};
  }
  return std::nullopt;
}

void recognise_gate(LayerGraph& graph, Layer& layer) {
  for (int side = 0; layer.kind == Layer::Kind::kMultiply && side < 2; ++side) {
    const std::optional<Gated> gated = as_gated(graph, layer.inputs[side], layer.inputs[1 - side]);
    if (!gated) continue;
    layer.kind = Layer::Kind::kActivation;
    layer.inputs = {gated->input};
    layer.activation = gated->activation;
  }
}

/// The axis of its result along which a layer has one row of weights and one bias for each
/// position, or kNone if it has no such axis.
int axis_of_outputs(const LayerGraph& graph, const Layer& layer) {
  if (layer.kind == Layer::Kind::kDense) return isize(graph.operand(layer.output).sizes) - 1;
  const bool is_by_channel = layer.kind == Layer::Kind::kConvolution ||
                             layer.kind == Layer::Kind::kTransposedConvolution ||
                             layer.kind == Layer::Kind::kScale;
  return is_by_channel ? 1 : kNone;
}

/// Has the layer give result * scale + shift. Each has one value, one for each output, or none.
void scale_and_shift(Layer& layer, std::span<const float> scale, std::span<const float> shift) {
  std::vector<float> bias(layer.bias.values().begin(), layer.bias.values().end());
  if (!scale.empty()) {
    std::vector<float> weights(layer.weights.values().begin(), layer.weights.values().end());
    const size_t row_length = weights.size() / bias.size();
    for (size_t row = 0; row < bias.size(); ++row) {
      const float factor = scale[row % scale.size()];
      for (float& weight : std::span(weights).subspan(row * row_length, row_length))
        weight *= factor;
      bias[row] *= factor;
    }
    layer.weights = Constant(std::move(weights));
  }
  for (size_t row = 0; row < bias.size() && !shift.empty(); ++row) {
    bias[row] += shift[row % shift.size()];
  }
  layer.bias = Constant(std::move(bias));
}

void fold_scale(LayerGraph& graph, Layer& layer) {
  Layer* before = graph.changeable_maker(layer.inputs.front());
  if (before == nullptr || axis_of_outputs(graph, *before) != 1) return;
  scale_and_shift(*before, layer.weights.values(), layer.bias.values());
  graph.hand_over(layer, *before);
}

void fold_arithmetic(LayerGraph& graph, Layer& layer) {
  const int side = graph.operand(layer.inputs[0]).constant.empty() ? 0 : 1;
  const Operand& other = graph.operand(layer.inputs[1 - side]);
  Layer* before = graph.changeable_maker(layer.inputs[side]);
  const int axis = before == nullptr ? kNone : axis_of_outputs(graph, *before);
  if (axis == kNone || other.constant.empty() || element_count(other.sizes) != other.sizes[axis] ||
      graph.operand(layer.output).sizes != graph.operand(before->output).sizes) {
    return;
  }

  if (layer.kind == Layer::Kind::kAdd) {
    scale_and_shift(*before, {}, other.constant.values());
  } else {
    scale_and_shift(*before, other.constant.values(), {});
  }
  graph.hand_over(layer, *before);
}

void fold_activation(LayerGraph& graph, Layer& layer) {
  // A layer that only moves elements may give a view of its input, which must not be written to.
  Layer* before = graph.changeable_maker(layer.inputs.front());
  if (before == nullptr || before->moves_elements()) return;
  before->activation = layer.activation;
  graph.hand_over(layer, *before);
}

void fold_into_earlier_layer(LayerGraph& graph, Layer& layer) {
  if (layer.kind == Layer::Kind::kScale) {
    fold_scale(graph, layer);
  } else if (layer.kind == Layer::Kind::kAdd || layer.kind == Layer::Kind::kMultiply) {
    fold_arithmetic(graph, layer);
  } else if (layer.kind == Layer::Kind::kActivation) {
    fold_activation(graph, layer);
  }
}

}  // namespace

void fuse_layers(Network& network) {
  for (const auto change : {recognise_gate, fold_into_earlier_layer}) {
    LayerGraph graph(network);
    for (Layer& layer : network.layers) change(graph, layer);
    drop_unread_layers(network);
  }
}

}  // namespace parapipe::layers
