#include "onnx/builtin.h"

#include <cmath>
#include <random>

#include "base/dtype.h"
#include "onnx/nodes.h"
#include "onnx/onnx_model.h"

namespace parapipe {
namespace {

/// A tensor of the network being built.
struct Feature {
  std::string name;
  int64_t channels;
};

class Builder {
 public:
  Feature input(const Shape& shape) {
    declare(*graph().add_input(), "x", {DType::kFloat32, shape});
    return {"x", shape[1]};
  }

  /// Adds a convolution and a Relu. The padding keeps the image's size, apart from the stride.
  Feature convolution(const std::string& name, const Feature& in, int64_t channels, int64_t kernel,
                      int64_t stride = 1) {
    const int64_t fan_in = in.channels * kernel * kernel;
    onnx::NodeProto& node =
        add("Conv", name,
            {in.name, weight(name + "/w", {channels, in.channels, kernel, kernel}, fan_in),
             weight(name + "/b", {channels}, fan_in)});
    set_window(node, kernel, stride, kernel / 2);
    add("Relu", name + "/relu", {name});
    return {name + "/relu", channels};
  }

  Feature max_pool(const std::string& name, const Feature& in, int64_t stride) {
    set_window(add("MaxPool", name, {in.name}), 3, stride, 1);
    return {name, in.channels};
  }

  Feature concat(const std::string& name, const std::vector<Feature>& parts) {
    onnx::NodeProto& node = add("Concat", name, {});
    set_integer(node, "axis", 1);
    Feature joined{name, 0};
    for (const Feature& part : parts) {
      node.add_input(part.name);
      joined.channels += part.channels;
    }
    return joined;
  }

  Feature classifier(const Feature& in, int64_t classes) {
    add("GlobalAveragePool", "pool", {in.name});
    add("Flatten", "flatten", {"pool"});
    add("Gemm", "logits",
        {"flatten", weight("logits/w", {in.channels, classes}, in.channels),
         weight("logits/b", {classes}, in.channels)});
    return {"logits", classes};
  }

  onnx::ModelProto finish(const Feature& output, const Shape& shape) {
    declare(*graph().add_output(), output.name, {DType::kFloat32, shape});
    graph().set_name("parapipe");
    model_.set_ir_version(8);
    model_.add_opset_import()->set_version(17);
    return std::move(model_);
  }

 private:
  onnx::GraphProto& graph() { return *model_.mutable_graph(); }

  static void set_window(onnx::NodeProto& node, int64_t kernel, int64_t stride, int64_t pad) {
    set_integers(node, "kernel_shape", {kernel, kernel});
    set_integers(node, "strides", {stride, stride});
    set_integers(node, "pads", {pad, pad, pad, pad});
  }

  /// Adds a node whose output has the same name as the node.
  onnx::NodeProto& add(const char* type, const std::string& name,
                       const std::vector<std::string>& inputs) {
    onnx::NodeProto& node = add_node(graph(), type, inputs, name);
    node.set_name(name);
    return node;
  }

  /// Adds a random weight. He's uniform initialisation keeps the values from growing or vanishing
  /// through many layers.
  std::string weight(const std::string& name, const Shape& shape, int64_t fan_in) {
    const Tensor values(DType::kFloat32, shape);
    const float bound = std::sqrt(6.0F / static_cast<float>(fan_in));
    std::uniform_real_distribution<float> uniform(-bound, bound);
    std::generate_n(values.data<float>(), values.size(), [&] { return uniform(random_); });
    onnx::TensorProto& tensor = *graph().add_initializer();
    tensor.set_name(name);
    tensor.set_data_type(onnx::TensorProto::FLOAT);
    for (const int64_t size : shape) tensor.add_dims(size);
    tensor.set_raw_data(std::string(bytes_of(values)));
    return name;
  }

  onnx::ModelProto model_;
  std::mt19937 random_{0};
};

/// The output channels of an Inception module's six convolutions.
struct Widths {
  int64_t direct, first_reduce, first, second_reduce, second, pool;
};

Feature inception(Builder& net, const std::string& name, const Feature& in, const Widths& widths) {
  const auto reduced = [&](const std::string& branch, int64_t reduce, int64_t channels) {
    return net.convolution(branch, net.convolution(branch + "_reduce", in, reduce, 1), channels, 3);
  };
  return net.concat(
      name + "/concat",
      {net.convolution(name + "/1x1", in, widths.direct, 1),
       reduced(name + "/3x3", widths.first_reduce, widths.first),
       reduced(name + "/3x3b", widths.second_reduce, widths.second),
       net.convolution(name + "/pool_proj", net.max_pool(name + "/pool", in, 1), widths.pool, 1)});
}

}  // namespace

std::string googlenet_file() {
  Builder net;
  Feature x = net.convolution("conv1", net.input({1, 3, 224, 224}), 64, 7, 2);
  x = net.convolution("conv2", net.max_pool("pool1", x, 2), 64, 1);
  x = net.max_pool("pool2", net.convolution("conv3", x, 192, 3), 2);
  x = inception(net, "3a", x, {64, 96, 128, 16, 32, 32});
  x = inception(net, "3b", x, {128, 128, 192, 32, 96, 64});
  x = inception(net, "4a", net.max_pool("pool3", x, 2), {192, 96, 208, 16, 48, 64});
  x = inception(net, "4b", x, {160, 112, 224, 24, 64, 64});
  x = inception(net, "4c", x, {128, 128, 256, 24, 64, 64});
  x = inception(net, "4d", x, {112, 144, 288, 32, 64, 64});
  x = inception(net, "4e", x, {256, 160, 320, 32, 128, 128});
  x = inception(net, "5a", net.max_pool("pool4", x, 2), {256, 160, 320, 32, 128, 128});
  x = inception(net, "5b", x, {384, 192, 384, 48, 128, 128});
  return net.finish(net.classifier(x, 1000), {1, 1000}).SerializeAsString();
}

Model convolution_chain(int length, size_t tensor_bytes) {
  constexpr int64_t kChannels = 32;
  const int64_t side = std::lround(std::sqrt(1.0 * tensor_bytes / sizeof(float) / kChannels));
  const Shape shape = {1, kChannels, side, side};
  Builder net;
  Feature x = net.input(shape);
  for (int i = 0; i < length; ++i) x = net.convolution(fmt::format("conv{}", i), x, kChannels, 1);
  return make_model(separate_weights(net.finish(x, shape), {}), "a chain of convolutions");
}

}  // namespace parapipe
