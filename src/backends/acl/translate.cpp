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

class Translator {
 public:
  explicit Translator(const OnnxModel& piece)
      : graph_(piece.proto.graph()), index_(graph_), constants_(piece.weights) {
    for (const onnx::TensorProto& tensor : graph_.initializer()) {
      if (!constants_.contains(tensor.name()))
        constants_[tensor.name()] = tensor_from_proto(tensor);
    }
    for (const auto& input : graph_.input()) network.inputs.push_back(add_input(input));
    for (const onnx::NodeProto& node : graph_.node()) add(*(node_ = &node));
    for (const auto& output : graph_.output()) {
      require(tensor_type_of(output.type())->shape.size() > 1,
              "the size of an output is not fixed");
      network.outputs.push_back(image(output.name()).index);
    }
  }

  Network network;

 private:
  struct Image {
    int index;
    bool is_matrix = false;
  };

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
    return (images_[input.name()] = {isize(network.images) - 1, shape.size() == 2}).index;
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

  /// One value for each channel, from as many or from one.
  std::vector<float> by_channel(int input, int64_t channels) const {
    const Tensor& values = constant(input);
    require(values.size() == 1 || std::cmp_equal(values.size(), channels),
            "a constant is not by channel");
    std::vector<float> all(channels, *values.data<float>());
    std::copy_n(values.data<float>(), values.size(), all.begin());
    return all;
  }

  void emit(Layer layer, const ImageShape& result, int inputs = 1) {
    for (int i = 0; i < inputs; ++i) layer.inputs.push_back(image(node_->input(i)).index);
    layer.output = isize(network.images);
    images_[node_->output(0)] = {layer.output, image(node_->input(0)).is_matrix};
    network.images.push_back(result);
    network.layers.push_back(std::move(layer));
  }

  /// The layer that makes this tensor, if it can take in the present node: nothing else reads it.
  Layer* foldable(const std::string& tensor) {
    const auto is_tensor = [&](const auto& output) { return output.name() == tensor; };
    const auto maker = std::ranges::find(network.layers, image(tensor).index, &Layer::output);
    if (maker == network.layers.end() || maker->clamps() || index_.readers(tensor).size() != 1 ||
        std::ranges::any_of(graph_.output(), is_tensor) || aliased_.contains(tensor)) {
      return nullptr;
    }
    return &*maker;
  }

  void add(const onnx::NodeProto& node) {
    const std::string& type = node.op_type();
    require(is_standard(node, type) && node.output_size() == 1 && node.input_size() > 0,
            "it is not covered");
    if (type == "Identity" && constants_.contains(node.input(0))) {
      constants_[node.output(0)] = constants_.at(node.input(0));
    } else if (type == "Identity" || type == "Flatten") {
      alias(type == "Flatten");
    } else if (type == "Conv") {
      convolution();
    } else if (type == "Gemm") {
      gemm();
    } else if (type == "MaxPool" || type == "AveragePool" || type == "GlobalAveragePool") {
      pool();
    } else if (type == "Concat") {
      concat();
    } else if (type == "Relu" || type == "Clip") {
      clamp();
    } else if (type == "Add" && images_.contains(node.input(0)) &&
               images_.contains(node.input(1))) {
      require(
          shape(0) == shape(1) && image(node.input(0)).is_matrix == image(node.input(1)).is_matrix,
          "its inputs differ in shape");
      emit({Kind::kAdd}, shape(0), 2);
    } else {
      require(type == "BatchNormalization" || type == "Mul" || type == "Add", "it is not covered");
      affine();
    }
  }

  void alias(bool flattens) {
    require(
        !flattens || (shape(0)[2] * shape(0)[3] == 1 && integer_attribute(*node_, "axis", 1) == 1),
        "only an image of one pixel is flattened");
    const Image source = image(node_->input(0));
    images_[node_->output(0)] = {source.index, flattens || source.is_matrix};
    aliased_.insert(node_->output(0));
  }

  /// Sets the layer's windows, and returns the shape of its result.
  ImageShape slide(Layer& layer, const Shape& kernel) const {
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
      result[axis + 2] =
          (room + (layer.rounds_up ? layer.strides[axis] - 1 : 0)) / layer.strides[axis] + 1;
    }
    return result;
  }

  void convolution() {
    const Tensor& weights = constant(1);
    const Shape& sizes = weights.shape();
    require(sizes.size() == 4 && sizes[1] == shape(0)[1], "only plain 2D convolutions are covered");
    Layer layer{Kind::kConvolution};
    ImageShape result = slide(layer, {sizes[2], sizes[3]});
    result[1] = sizes[0];
    const int64_t channels = sizes[1];
    const int64_t area = sizes[2] * sizes[3];
    layer.weights.resize(weights.size());
    for (int64_t i = 0; i < std::ssize(layer.weights); ++i) {
      const int64_t filter = i - i % (channels * area);
      layer.weights[filter + i % area * channels + i / area % channels] = weights.data<float>()[i];
    }
    layer.bias = has_input(2) ? by_channel(2, sizes[0]) : std::vector<float>(sizes[0], 0);
    emit(std::move(layer), result);
  }

  /// As a convolution of one pixel.
  void gemm() {
    const Tensor& weights = constant(1);
    require(integer_attribute(*node_, "transA", 0) == 0 &&
                real_attribute(*node_, "alpha", 1) == 1 && real_attribute(*node_, "beta", 1) == 1,
            "only a plain product is covered");
    const bool is_by_output = integer_attribute(*node_, "transB", 0) != 0;
    const int64_t before = shape(0)[1];
    const int64_t after = weights.shape().at(is_by_output ? 0 : 1);
    Layer layer{Kind::kConvolution};
    layer.weights.resize(weights.size());
    for (int64_t i = 0; i < std::ssize(layer.weights); ++i) {
      layer.weights[is_by_output ? i : i % after * before + i / after] = weights.data<float>()[i];
    }
    require(!has_input(2) || constant(2).size() == 1 || constant(2).shape().back() == after,
            "its bias is not by column");
    layer.bias = has_input(2) ? by_channel(2, after) : std::vector<float>(after, 0);
    emit(std::move(layer), {shape(0)[0], after, 1, 1});
  }

  void pool() {
    Layer layer{node_->op_type() == "MaxPool" ? Kind::kMaxPool : Kind::kAveragePool};
    const ImageShape result = slide(layer, {shape(0)[2], shape(0)[3]});
    layer.counts_pads = integer_attribute(*node_, "count_include_pad", 0) != 0;
    require(
        layer.dilations == std::array<int64_t, 2>{1, 1} && !(layer.counts_pads && layer.rounds_up),
        "its windows are not covered");
    emit(std::move(layer), result);
  }

  void concat() {
    const int rank = image(node_->input(0)).is_matrix ? 2 : 4;
    require((integer_attribute(*node_, "axis", 1) + rank) % rank == 1, "only channels are joined");
    if (node_->input_size() == 1) return alias(false);
    ImageShape result = shape(0);
    for (int i = 1; i < node_->input_size(); ++i) result[1] += shape(i)[1];
    emit({Kind::kConcat}, result, node_->input_size());
  }

  void clamp() {
    Layer bounds{Kind::kClamp};
    bounds.least = node_->op_type() == "Relu" ? 0
                   : has_input(1)             ? by_channel(1, 1)[0]
                                              : real_attribute(*node_, "min", bounds.least);
    bounds.most = has_input(2) ? by_channel(2, 1)[0] : real_attribute(*node_, "max", bounds.most);
    require(bounds.least <= bounds.most && bounds.clamps(), "its bounds are not covered");
    Layer* before = foldable(node_->input(0));
    if (before == nullptr || before->kind != Kind::kConvolution)
      return emit(std::move(bounds), shape(0));
    before->least = bounds.least;
    before->most = bounds.most;
    images_[node_->output(0)] = image(node_->input(0));
  }

  void affine() {
    const int source = images_.contains(node_->input(0)) ? 0 : 1;
    Layer* before = foldable(node_->input(source));
    require(before != nullptr && before->kind == Kind::kConvolution,
            "it does not follow a convolution");
    const int64_t channels = isize(before->bias);
    std::vector<float> scale(channels, 1);
    std::vector<float> shift(channels, 0);
    if (node_->op_type() == "BatchNormalization") {
      const std::vector<float> mean = by_channel(3, channels);
      const std::vector<float> variance = by_channel(4, channels);
      scale = by_channel(1, channels);
      shift = by_channel(2, channels);
      for (int c = 0; c < channels; ++c) {
        scale[c] /= std::sqrt(variance[c] + real_attribute(*node_, "epsilon", 1e-5F));
        shift[c] -= mean[c] * scale[c];
      }
    } else {
      const Shape& sizes = constant(1 - source).shape();
      const int from_end = image(node_->input(source)).is_matrix ? 1 : 3;
      require(constant(1 - source).size() == 1
                  ? isize(sizes) <= from_end + 1
                  : isize(sizes) >= from_end && *(sizes.end() - from_end) == channels,
              "a constant is not by channel");
      (node_->op_type() == "Mul" ? scale : shift) = by_channel(1 - source, channels);
    }
    const size_t each = before->weights.size() / channels;
    for (size_t i = 0; i < before->weights.size(); ++i) before->weights[i] *= scale[i / each];
    for (int c = 0; c < channels; ++c) before->bias[c] = before->bias[c] * scale[c] + shift[c];
    images_[node_->output(0)] = image(node_->input(source));
  }

  const onnx::GraphProto& graph_;
  GraphIndex index_;
  std::map<std::string, Tensor> constants_;
  std::map<std::string, Image> images_;
  /// Other names of an image, which may have other readers under its first.
  std::set<std::string> aliased_;
  const onnx::NodeProto* node_ = nullptr;
};

}  // namespace

Network translate(const OnnxModel& piece) { return std::move(Translator(piece).network); }

}  // namespace parapipe::acl
