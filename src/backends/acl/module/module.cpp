// The entry point of the Arm Compute Library module. backends/layer_module.h describes its
// interface.
#include <arm_compute/core/Version.h>

#include <algorithm>

#include "backends/acl/module/graph.h"

namespace parapipe::acl {
namespace {

/// The module stores channels last, so only then is the order of the elements that of ONNX.
bool is_one_pixel(const layers::Sizes& sizes) {
  return sizes.size() == 2 || sizes[2] * sizes[3] == 1;
}

/// Whether Graph has functions for the layer.
bool is_covered(const Network& network, const Layer& layer) {
  const layers::Sizes& in = network.sizes(layer.inputs.front());
  const layers::Sizes& out = network.sizes(layer.output);
  const auto is_variable_image = [&](int index) {
    const layers::Operand& operand = network.operands[index];
    return operand.constant.empty() && (operand.sizes.size() == 2 || operand.sizes.size() == 4);
  };
  const layers::Activation::Kind activation = layer.activation.kind;
  if (!std::ranges::all_of(layer.inputs, is_variable_image) || !is_variable_image(layer.output) ||
      (activation != layers::Activation::Kind::kIdentity &&
       activation != layers::Activation::Kind::kClamp)) {
    return false;
  }

  switch (layer.kind) {
    case Layer::Kind::kConvolution:
      return layer.groups == 1;
    case Layer::Kind::kDense:
      return in.size() == 2;
    case Layer::Kind::kConcat:
      return layer.axis == 1;
    case Layer::Kind::kAdd:
      return in == network.sizes(layer.inputs.back());
    case Layer::Kind::kReshape:
      return in[0] == out[0] && is_one_pixel(in) && is_one_pixel(out);
    case Layer::Kind::kMaxPool:
    case Layer::Kind::kAveragePool:
    case Layer::Kind::kActivation:
      return true;
    default:
      return false;
  }
}

class Library final : public layers::Module {
 public:
  std::string version() const override {
    const std::string built = arm::build_information();
    const size_t start = built.find('=') + 1;
    return built.substr(start, built.find(' ', start) - start);
  }

  std::vector<layers::Gpu> gpus() override { return opencl_gpus(); }

  void check(const layers::ProgramRequest& request) override {
    const Network& network = request.network;
    for (const Layer& layer : network.layers) {
      if (!is_covered(network, layer))
        throw std::runtime_error(layer.origin + ": it is not covered");
    }
    for (const int input : network.inputs) {
      const size_t rank = network.sizes(input).size();
      if (rank != 2 && rank != 4) throw std::runtime_error("an input is not an image or a matrix");
    }
  }

  std::unique_ptr<layers::Program> compile(const layers::ProgramRequest& request,
                                           layers::Host& /*host*/) override {
    return request.gpu >= 0 ? opencl_program(request.network)
                            : neon_program(request.network, request.chunks);
  }
};

}  // namespace
}  // namespace parapipe::acl

parapipe::layers::Module* parapipe_layer_module() {
  static parapipe::acl::Library library;
  return &library;
}
