// The rules for nodes that combine many elements: convolutions, products, pools and normalisations.
#include <cmath>

#include "onnx/layers/translation.h"

namespace parapipe::layers {
namespace {

Sizes image_sizes(const Translation& at) {
  at.require(at.sizes(0).size() == 4, "only images of two dimensions are covered");
  return at.sizes(0);
}

Window window_of(const Translation& at, const Sizes& kernel) {
  const Windows given = windows_of(at.node(), image_sizes(at), kernel);
  at.require(given.kernel.size() == 2 && has_sure_size(at.node()) &&
                 std::ranges::min(given.pads) >= 0 && std::ranges::min(given.dilations) > 0,
             "its windows are not covered");

  Window window{.rounds_up = integer_attribute(at.node(), "ceil_mode", 0) != 0,
                .counts_pads = integer_attribute(at.node(), "count_include_pad", 0) != 0};
  std::ranges::copy(given.kernel, window.kernel.begin());
  std::ranges::copy(given.strides, window.strides.begin());
  std::ranges::copy(given.dilations, window.dilations.begin());
  std::ranges::copy(given.pads, window.pads.begin());
  return window;
}

/// The sizes of the image that has a pixel for each position of the window.
Sizes sizes_after_sliding(const Translation& at, const Window& window) {
  Sizes result = at.sizes(0);
  for (int axis = 0; axis < 2; ++axis) {
    const int64_t room =
        result[axis + 2] + window.pads[axis] + window.pads[axis + 2] - window.extent(axis);
    at.require(room >= 0, "a window is larger than the image");
    const int64_t rounding = window.rounds_up ? window.strides[axis] - 1 : 0;
    result[axis + 2] = (room + rounding) / window.strides[axis] + 1;
  }
  return result;
}

Constant bias_of(const Translation& at, int input, int64_t count) {
  return at.has_input(input) ? at.per_channel(input, count) : Constant(std::vector<float>(count));
}

/// The layer with its window, groups and weights as ONNX gives them.
Layer convolution_layer(const Translation& at, Layer::Kind kind) {
  const Shape& weights = at.constant(1).shape();
  at.require(weights.size() == 4, "only images of two dimensions are covered");
  Layer layer{.kind = kind,
              .window = window_of(at, {weights[2], weights[3]}),
              .groups = integer_attribute(at.node(), "group", 1),
              .weights = at.floats(1)};
  at.require(
      layer.window.kernel == std::array{weights[2], weights[3]} && weights[0] % layer.groups == 0,
      "its weights do not fit its attributes");
  return layer;
}

void translate_convolution(Translation& at) {
  Layer layer = convolution_layer(at, Layer::Kind::kConvolution);
  const Shape& weights = at.constant(1).shape();
  at.require(weights[1] * layer.groups == at.sizes(0)[1], "its weights do not fit its input");

  Sizes result = sizes_after_sliding(at, layer.window);
  result[1] = weights[0];
  layer.bias = bias_of(at, 2, result[1]);
  at.emit(std::move(layer), result);
}

void translate_transposed_convolution(Translation& at) {
  at.require(text_attribute(at.node(), "auto_pad", "NOTSET") == "NOTSET" &&
                 find_attribute(at.node(), "output_shape") == nullptr,
             "only explicit padding is covered");
  Layer layer = convolution_layer(at, Layer::Kind::kTransposedConvolution);
  const Shape& weights = at.constant(1).shape();
  const Shape added = integers_attribute(at.node(), "output_padding", {0, 0});
  at.require(weights[0] == at.sizes(0)[1] && added.size() == 2, "its weights do not fit its input");

  Sizes result = at.sizes(0);
  result[1] = weights[1] * layer.groups;
  for (int axis = 0; axis < 2; ++axis) {
    const Window& window = layer.window;
    result[axis + 2] = (result[axis + 2] - 1) * window.strides[axis] + window.extent(axis) +
                       added[axis] - window.pads[axis] - window.pads[axis + 2];
  }

  // ONNX orders the weights of each group by input channel first.
  layer.weights = with_axes_swapped(layer.weights, weights[0] / layer.groups, weights[1],
                                    weights[2] * weights[3]);
  layer.bias = bias_of(at, 2, result[1]);
  at.emit(std::move(layer), result);
}

/// The product of the node's first input and its second, which is a constant matrix.
void emit_dense(Translation& at, bool is_by_output) {
  const Shape& weights = at.constant(1).shape();
  Sizes result = at.sizes(0);
  at.require(weights.size() == 2 && weights[is_by_output ? 1 : 0] == result.back(),
             "its weights are not a matrix that fits its input");
  result.back() = weights[is_by_output ? 0 : 1];

  const bool has_bias_by_row = at.has_input(2) && at.constant(2).size() > 1 &&
                               at.constant(2).shape().back() != result.back();
  at.require(!has_bias_by_row, "its bias is not by column");
  at.emit({.kind = Layer::Kind::kDense,
           .weights = is_by_output ? at.floats(1)
                                   : with_axes_swapped(at.floats(1), weights[0], weights[1], 1),
           .bias = bias_of(at, 2, result.back())},
          result);
}

void translate_gemm(Translation& at) {
  const onnx::NodeProto& node = at.node();
  at.require(integer_attribute(node, "transA", 0) == 0 && real_attribute(node, "alpha", 1) == 1 &&
                 real_attribute(node, "beta", 1) == 1,
             "only a plain product is covered");
  emit_dense(at, integer_attribute(node, "transB", 0) != 0);
}

void translate_matmul(Translation& at) {
  if (at.is_constant(1)) return emit_dense(at, /*is_by_output=*/false);

  Sizes result = at.sizes(0);
  const Sizes second = at.sizes(1);
  at.require(result.size() >= 2 && result.size() == second.size() &&
                 std::equal(result.begin(), result.end() - 2, second.begin()) &&
                 result.back() == second.end()[-2],
             "a product that broadcasts is not covered");
  result.back() = second.back();
  at.emit({Layer::Kind::kMatMul, {at.operand(0), at.operand(1)}}, result);
}

// A global pool has no kernel_shape, and so gets a window as large as the image.
void translate_pool(Translation& at) {
  const Sizes image = image_sizes(at);
  const Window window = window_of(at, {image[2], image[3]});
  const bool has_window_of_padding = std::max(window.pads[0], window.pads[2]) >= window.kernel[0] ||
                                     std::max(window.pads[1], window.pads[3]) >= window.kernel[1];
  at.require(window.dilations == Window().dilations && !has_window_of_padding &&
                 !(window.counts_pads && window.rounds_up),
             "its windows are not covered");

  const bool is_maximum = at.node().op_type().ends_with("MaxPool");
  at.emit(
      {.kind = is_maximum ? Layer::Kind::kMaxPool : Layer::Kind::kAveragePool, .window = window},
      sizes_after_sliding(at, window));
}

void translate_mean(Translation& at) {
  const Sizes image = image_sizes(at);
  std::vector<int> axes;
  for (const int64_t given : at.list(1, "axes")) axes.push_back(at.axis(given, 4));
  std::ranges::sort(axes);
  at.require(axes == std::vector{2, 3}, "only the mean over rows and columns is covered");

  const int mean =
      at.add_layer({.kind = Layer::Kind::kAveragePool, .window = {.kernel = {image[2], image[3]}}},
                   {image[0], image[1], 1, 1});
  const bool keeps_axes = integer_attribute(at.node(), "keepdims", 1) != 0;
  at.set_output(keeps_axes ? mean
                           : at.add_layer({Layer::Kind::kReshape, {mean}}, {image[0], image[1]}));
}

void translate_batch_norm(Translation& at) {
  const Sizes sizes = at.sizes(0);
  at.require(sizes.size() > 1 && integer_attribute(at.node(), "training_mode", 0) == 0 &&
                 integer_attribute(at.node(), "spatial", 1) == 1,
             "only stored statistics for each channel are covered");

  const auto values = [&](int input) {
    const Constant given = at.per_channel(input, sizes[1]);
    return std::vector(given.values().begin(), given.values().end());
  };
  std::vector<float> scale = values(1);
  std::vector<float> shift = values(2);
  const std::vector<float> mean = values(3);
  const std::vector<float> variance = values(4);
  for (int c = 0; c < sizes[1]; ++c) {
    scale[c] /= std::sqrt(variance[c] + real_attribute(at.node(), "epsilon", 1e-5F));
    shift[c] -= mean[c] * scale[c];
  }
  at.emit({.kind = Layer::Kind::kScale,
           .weights = Constant(std::move(scale)),
           .bias = Constant(std::move(shift))},
          sizes);
}

void translate_layer_norm(Translation& at) {
  const Sizes sizes = at.sizes(0);
  const int rank = isize(sizes);
  at.require(at.axis(integer_attribute(at.node(), "axis", -1), rank) == rank - 1 &&
                 at.constant(1).shape().size() == 1,
             "only the last axis is covered");
  at.emit({.kind = Layer::Kind::kLayerNorm,
           .weights = at.per_channel(1, sizes.back()),
           .bias = bias_of(at, 2, sizes.back()),
           .numbers = {real_attribute(at.node(), "epsilon", 1e-5F)}},
          sizes);
}

void translate_local_response_norm(Translation& at) {
  const onnx::NodeProto& node = at.node();
  const int64_t channels = integer_attribute(node, "size", 0);
  at.require(channels % 2 == 1, "only an odd size is covered");
  at.emit({.kind = Layer::Kind::kLocalResponseNorm,
           .window = {.kernel = {channels, 1}},
           .numbers = {real_attribute(node, "alpha", 1e-4F), real_attribute(node, "beta", 0.75F),
                       real_attribute(node, "bias", 1)}},
          image_sizes(at));
}

// Before opset 13, a Softmax works on its axis and all later ones together.
void translate_softmax(Translation& at) {
  constexpr int64_t kFirstOpsetWithOneAxis = 13;
  const Sizes sizes = at.sizes(0);
  const bool has_one_axis = at.opset() >= kFirstOpsetWithOneAxis;
  const int axis =
      at.axis(integer_attribute(at.node(), "axis", has_one_axis ? -1 : 1), isize(sizes));
  at.require(has_one_axis || element_count({sizes.begin() + axis + 1, sizes.end()}) == 1,
             "only a single axis is covered");
  at.emit({.kind = Layer::Kind::kSoftmax, .axis = axis}, sizes);
}

}  // namespace

NodeRules window_layers() {
  return {{"AveragePool", translate_pool},
          {"BatchNormalization", translate_batch_norm},
          {"Conv", translate_convolution},
          {"ConvTranspose", translate_transposed_convolution},
          {"Gemm", translate_gemm},
          {"GlobalAveragePool", translate_pool},
          {"GlobalMaxPool", translate_pool},
          {"LayerNormalization", translate_layer_norm},
          {"LRN", translate_local_response_norm},
          {"MatMul", translate_matmul},
          {"MaxPool", translate_pool},
          {"ReduceMean", translate_mean},
          {"Softmax", translate_softmax}};
}

}  // namespace parapipe::layers
