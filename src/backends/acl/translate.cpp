#include "backends/acl/translate.h"

#include <cmath>
#include <set>
#include <utility>

#include "base/base.h"
#include "onnx/graph_index.h"
#include "onnx/nodes.h"

namespace parapipe::acl {
namespace {

using Kind = Layer::Kind;

/// Translates the nodes in order, and leaves the result in `network`. The helpers all work on the
/// current node, `node_`, and an `int input` is a position among that node's inputs.
class Translator {
 public:
  explicit Translator(const OnnxModel& piece)
      : graph_(piece.proto.graph()), index_(graph_), constants_(piece.weights) {
    for (const onnx::TensorProto& tensor : graph_.initializer()) {
      if (!constants_.contains(tensor.name())) {
        constants_[tensor.name()] = tensor_from_proto(tensor);
      }
    }
    for (const auto& input : graph_.input()) network.inputs.push_back(add_input(input));
    for (const onnx::NodeProto& node : graph_.node()) {
      node_ = &node;
      translate_node(node);
    }
    for (const auto& output : graph_.output()) {
      require(tensor_type_of(output.type())->shape.size() > 1,
              "the size of an output is not fixed");
      network.outputs.push_back(image(output.name()).index);
    }
  }

  Network network;

 private:
  /// A variable tensor of the piece. A matrix is stored as an image of one pixel.
  struct Image {
    /// Its position in Network::images.
    int index;
    bool is_matrix = false;
  };

  /// Throws a RunError that names the current node unless `holds` is true.
  void require(bool holds, std::string_view problem) const {
    if (holds) return;
    if (node_ == nullptr) fail("{}", problem);
    fail("node '{}' ({}): {}", node_->name(), node_->op_type(), problem);
  }

  int add_input(const onnx::ValueInfoProto& input) {
    const auto [type, shape] = tensor_type_of(input.type()).value();
    require(type == DType::kFloat32 && (shape.size() == 2 || shape.size() == 4) &&
                std::ranges::min(shape) > 0,
            fmt::format("'{}' is not a float32 image or matrix of fixed size", input.name()));
    ImageShape sizes{1, 1, 1, 1};
    std::ranges::copy(shape, sizes.begin());
    network.images.push_back(sizes);
    const int index = isize(network.images) - 1;
    images_[input.name()] = {index, shape.size() == 2};
    return index;
  }

  Image image(const std::string& tensor) const {
    require(images_.contains(tensor), fmt::format("'{}' is a constant", tensor));
    return images_.at(tensor);
  }
  ImageShape shape(int input) const { return network.images[image(node_->input(input)).index]; }
  bool has_input(int input) const {
    return input < node_->input_size() && !node_->input(input).empty();
  }

  const Tensor& constant(int input) const {
    const auto found = constants_.find(node_->input(input));
    require(found != constants_.end() && found->second.type() == DType::kFloat32,
            "its weights are not float32 constants");
    return found->second;
  }

  /// Returns a constant input as one value for each channel. A single value is repeated.
  std::vector<float> per_channel_values(int input, int64_t channels) const {
    const Tensor& values = constant(input);
    require(values.size() == 1 || std::cmp_equal(values.size(), channels),
            "a constant is not by channel");
    std::vector<float> all(channels, *values.data<float>());
    std::copy_n(values.data<float>(), values.size(), all.begin());
    return all;
  }

  /// Appends a layer that reads the node's first `inputs` inputs and produces an image of the shape
  /// `result`.
  void emit(Layer layer, const ImageShape& result, int inputs = 1) {
    for (int i = 0; i < inputs; ++i) layer.inputs.push_back(image(node_->input(i)).index);
    layer.output = isize(network.images);
    images_[node_->output(0)] = {layer.output, image(node_->input(0)).is_matrix};
    network.images.push_back(result);
    network.layers.push_back(std::move(layer));
  }

  /// Returns the layer that produces `tensor` if the current node may be folded into it, or else
  /// null. Folding changes the layer's result, so nothing else may read it. A layer that already
  /// clamps is refused, because the clamp must stay its last step.
  Layer* foldable_producer(const std::string& tensor) {
    const auto is_tensor = [&](const auto& output) { return output.name() == tensor; };
    const auto producer = std::ranges::find(network.layers, image(tensor).index, &Layer::output);
    if (producer == network.layers.end() || producer->clamps() ||
        index_.readers(tensor).size() != 1 || std::ranges::any_of(graph_.output(), is_tensor) ||
        aliased_.contains(tensor)) {
      return nullptr;
    }
    return &*producer;
  }

  void translate_node(const onnx::NodeProto& node) {
    const std::string& type = node.op_type();
    require(is_standard(node, type) && node.output_size() == 1 && node.input_size() > 0,
            "it is not covered");
    if (type == "Identity" && constants_.contains(node.input(0))) {
      constants_[node.output(0)] = constants_.at(node.input(0));
    } else if (type == "Identity" || type == "Flatten") {
      add_alias(type == "Flatten");
    } else if (type == "Conv") {
      add_convolution();
    } else if (type == "Gemm") {
      add_gemm();
    } else if (type == "MaxPool" || type == "AveragePool" || type == "GlobalAveragePool") {
      add_pool();
    } else if (type == "Concat") {
      add_concat();
    } else if (type == "Relu" || type == "Clip") {
      add_clamp();
    } else if (type == "Add" && images_.contains(node.input(0)) &&
               images_.contains(node.input(1))) {
      require(
          shape(0) == shape(1) && image(node.input(0)).is_matrix == image(node.input(1)).is_matrix,
          "its inputs differ in shape");
      emit({Kind::kAdd}, shape(0), 2);
    } else {
      require(type == "BatchNormalization" || type == "Mul" || type == "Add", "it is not covered");
      fold_affine();
    }
  }

  /// Makes the node's output another name for its input image, with no layer. The module stores
  /// channels last, so Flatten keeps the order of the elements only for an image of one pixel.
  void add_alias(bool flattens) {
    require(
        !flattens || (shape(0)[2] * shape(0)[3] == 1 && integer_attribute(*node_, "axis", 1) == 1),
        "only an image of one pixel is flattened");
    const Image source = image(node_->input(0));
    images_[node_->output(0)] = {source.index, flattens || source.is_matrix};
    aliased_.insert(node_->output(0));
  }

  /// Sets the layer's windows, and returns the shape of its result.
  ImageShape set_windows(Layer& layer, const Shape& kernel) const {
    ImageShape result = shape(0);
    const Windows windows = windows_of(*node_, {result.begin(), result.end()}, kernel);
    require(windows.kernel.size() == 2 && has_sure_size(*node_), "its windows are not covered");
    std::ranges::copy(windows.kernel, layer.kernel.begin());
    std::ranges::copy(windows.strides, layer.strides.begin());
    std::ranges::copy(windows.dilations, layer.dilations.begin());
    std::ranges::copy(windows.pads, layer.pads.begin());
    layer.rounds_up = integer_attribute(*node_, "ceil_mode", 0) != 0;

    for (int axis = 0; axis < 2; ++axis) {
      const int64_t room =
          result[axis + 2] + layer.pads[axis] + layer.pads[axis + 2] - windows.extent(axis);
      require(room >= 0, "a window is larger than the image");
      const int64_t rounding = layer.rounds_up ? layer.strides[axis] - 1 : 0;
      result[axis + 2] = (room + rounding) / layer.strides[axis] + 1;
    }
    return result;
  }

  void add_convolution() {
    const Tensor& weights = constant(1);
    const Shape& sizes = weights.shape();
    require(sizes.size() == 4 && sizes[1] == shape(0)[1], "only plain 2D convolutions are covered");
    Layer layer{Kind::kConvolution};
    ImageShape result = set_windows(layer, {sizes[2], sizes[3]});
    result[1] = sizes[0];

    // ONNX orders each filter by channel and then pixel. The library wants the channel last.
    const int64_t channels = sizes[1];
    const int64_t area = sizes[2] * sizes[3];
    layer.weights.resize(weights.size());
    for (int64_t i = 0; i < std::ssize(layer.weights); ++i) {
      const int64_t filter_start = i - i % (channels * area);
      const int64_t channel = i / area % channels;
      const int64_t pixel = i % area;
      layer.weights[filter_start + pixel * channels + channel] = weights.data<float>()[i];
    }
    layer.bias = has_input(2) ? per_channel_values(2, sizes[0]) : std::vector<float>(sizes[0], 0);
    emit(std::move(layer), result);
  }

  /// Translates a Gemm as a 1x1 convolution of an image of one pixel.
  void add_gemm() {
    const Tensor& weights = constant(1);
    require(integer_attribute(*node_, "transA", 0) == 0 &&
                real_attribute(*node_, "alpha", 1) == 1 && real_attribute(*node_, "beta", 1) == 1,
            "only a plain product is covered");

    // A convolution's weights are ordered by output first, as a Gemm's are only with transB.
    const bool is_by_output = integer_attribute(*node_, "transB", 0) != 0;
    const int64_t in_channels = shape(0)[1];
    const int64_t out_channels = weights.shape().at(is_by_output ? 0 : 1);
    Layer layer{Kind::kConvolution};
    layer.weights.resize(weights.size());
    for (int64_t i = 0; i < std::ssize(layer.weights); ++i) {
      const int64_t target = is_by_output ? i : i % out_channels * in_channels + i / out_channels;
      layer.weights[target] = weights.data<float>()[i];
    }

    require(!has_input(2) || constant(2).size() == 1 || constant(2).shape().back() == out_channels,
            "its bias is not by column");
    layer.bias =
        has_input(2) ? per_channel_values(2, out_channels) : std::vector<float>(out_channels, 0);
    emit(std::move(layer), {shape(0)[0], out_channels, 1, 1});
  }

  void add_pool() {
    Layer layer{node_->op_type() == "MaxPool" ? Kind::kMaxPool : Kind::kAveragePool};
    const ImageShape result = set_windows(layer, {shape(0)[2], shape(0)[3]});
    layer.counts_pads = integer_attribute(*node_, "count_include_pad", 0) != 0;
    require(
        layer.dilations == std::array<int64_t, 2>{1, 1} && !(layer.counts_pads && layer.rounds_up),
        "its windows are not covered");
    emit(std::move(layer), result);
  }

  void add_concat() {
    const int rank = image(node_->input(0)).is_matrix ? 2 : 4;
    require((integer_attribute(*node_, "axis", 1) + rank) % rank == 1, "only channels are joined");
    if (node_->input_size() == 1) {
      add_alias(false);
      return;
    }
    ImageShape result = shape(0);
    for (int i = 1; i < node_->input_size(); ++i) result[1] += shape(i)[1];
    emit({Kind::kConcat}, result, node_->input_size());
  }

  /// Translates a Relu or a Clip. It is folded into a convolution before it where possible.
  void add_clamp() {
    Layer bounds{Kind::kClamp};
    // Clip has its bounds as inputs in newer opsets, and as attributes in older ones.
    if (node_->op_type() == "Relu") {
      bounds.least = 0;
    } else if (has_input(1)) {
      bounds.least = per_channel_values(1, 1)[0];
    } else {
      bounds.least = real_attribute(*node_, "min", bounds.least);
    }
    bounds.most =
        has_input(2) ? per_channel_values(2, 1)[0] : real_attribute(*node_, "max", bounds.most);
    require(bounds.least <= bounds.most && bounds.clamps(), "its bounds are not covered");

    Layer* before = foldable_producer(node_->input(0));
    if (before == nullptr || before->kind != Kind::kConvolution) {
      emit(std::move(bounds), shape(0));
      return;
    }
    before->least = bounds.least;
    before->most = bounds.most;
    images_[node_->output(0)] = image(node_->input(0));
  }

  /// Folds a BatchNormalization, or a Mul or Add by a constant, into the convolution before it.
  /// Each of them computes x * scale + shift for each channel, which can be applied to the
  /// convolution's weights and bias once, at no cost for a frame. Anywhere else these nodes are not
  /// supported.
  void fold_affine() {
    const int source = images_.contains(node_->input(0)) ? 0 : 1;
    Layer* before = foldable_producer(node_->input(source));
    require(before != nullptr && before->kind == Kind::kConvolution,
            "it does not follow a convolution");

    const int64_t channels = isize(before->bias);
    std::vector<float> scale(channels, 1);
    std::vector<float> shift(channels, 0);
    if (node_->op_type() == "BatchNormalization") {
      const std::vector<float> mean = per_channel_values(3, channels);
      const std::vector<float> variance = per_channel_values(4, channels);
      scale = per_channel_values(1, channels);
      shift = per_channel_values(2, channels);
      for (int c = 0; c < channels; ++c) {
        scale[c] /= std::sqrt(variance[c] + real_attribute(*node_, "epsilon", 1e-5F));
        shift[c] -= mean[c] * scale[c];
      }
    } else {
      // Broadcasting aligns shapes at their ends, so the channel axis is counted from the end.
      const int operand = 1 - source;
      const Shape& sizes = constant(operand).shape();
      const int from_end = image(node_->input(source)).is_matrix ? 1 : 3;
      const bool is_per_channel =
          constant(operand).size() == 1
              ? isize(sizes) <= from_end + 1
              : isize(sizes) >= from_end && *(sizes.end() - from_end) == channels;
      require(is_per_channel, "a constant is not by channel");

      if (node_->op_type() == "Mul") {
        scale = per_channel_values(operand, channels);
      } else {
        shift = per_channel_values(operand, channels);
      }
    }

    const size_t filter_size = before->weights.size() / channels;
    for (size_t i = 0; i < before->weights.size(); ++i) {
      before->weights[i] *= scale[i / filter_size];
    }
    for (int c = 0; c < channels; ++c) before->bias[c] = before->bias[c] * scale[c] + shift[c];
    images_[node_->output(0)] = image(node_->input(source));
  }

  const onnx::GraphProto& graph_;
  GraphIndex index_;
  std::map<std::string, Tensor> constants_;
  std::map<std::string, Image> images_;
  /// The tensors that are a second name for an image. Nothing is folded into their producer,
  /// because the image may have other readers under its first name.
  std::set<std::string> aliased_;
  const onnx::NodeProto* node_ = nullptr;
};

}  // namespace

Network translate(const OnnxModel& piece) { return std::move(Translator(piece).network); }

}  // namespace parapipe::acl
