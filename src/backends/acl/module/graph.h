// Builds and runs a Network with Arm Compute Library's functions. Inside, images are stored with
// their channels last (NHWC), because the library's fastest kernels need that. Inputs and outputs
// on the host are converted from and to NCHW.
#pragma once

#include <arm_compute/core/Helpers.h>
#include <arm_compute/core/ITensor.h>
#include <arm_compute/core/TensorInfo.h>
#include <arm_compute/core/Types.h>
#include <arm_compute/function_info/ActivationLayerInfo.h>
#include <arm_compute/runtime/IFunction.h>

#include <cstring>
#include <deque>
#include <stdexcept>

#include "backends/acl/network.h"

namespace parapipe::acl {

namespace arm = arm_compute;

inline void check(const arm::Status& status) {
  if (!status) throw std::runtime_error(status.error_description());
}

/// Calls `visit(address, elements before it, bytes)` for each contiguous run of the tensor. The
/// library may pad its rows, in which case each row is a run. Otherwise the whole tensor is one.
template <typename Visit>
void for_each_row(const arm::ITensor& tensor, Visit visit) {
  const arm::TensorShape& shape = tensor.info()->tensor_shape();
  const size_t length = tensor.info()->has_padding() ? shape[0] : shape.total_size();
  for (size_t at = 0; at < shape.total_size(); at += length) {
    visit(tensor.ptr_to_element(arm::index2coords(shape, static_cast<int>(at))), at,
          length * sizeof(float));
  }
}

inline void write_rows(const arm::ITensor& tensor, const float* values) {
  for_each_row(tensor,
               [&](void* row, size_t at, size_t bytes) { std::memcpy(row, values + at, bytes); });
}

inline void read_rows(const arm::ITensor& tensor, float* values) {
  for_each_row(tensor, [&](const void* row, size_t at, size_t bytes) {
    std::memcpy(values + at, row, bytes);
  });
}

/// A network whose tensors are allocated and whose functions are configured.
///
/// The library has the same functions for NEON and OpenCL under different names. `Device` supplies
/// those types, and the operations that differ: write() and read() copy from and to the host,
/// keep() and restore() pass an image between tasks on the GPU, and finish() waits for the device.
template <typename Device>
class Graph {
 public:
  using Tensor = typename Device::Tensor;

  explicit Graph(const Network& network) {
    for (const ImageShape& shape : network.images) {
      images_.push_back(&add_tensor({shape[1], shape[3], shape[2], shape[0]}));
    }
    for (const int image : network.inputs) {
      Gate& gate = add_gate(inputs_, image, network);
      gate.permute = permute(gate.plain, gate.image, {2U, 0U, 1U});
    }
    for (const Layer& layer : network.layers) add(layer);
    for (const int image : network.outputs) {
      Gate& gate = add_gate(outputs_, image, network);
      gate.permute = permute(gate.image, gate.plain, {1U, 2U, 0U});
    }
    // Configuring a function may add padding to its tensors, so they are allocated only now.
    for (Tensor& tensor : tensors_) tensor.allocator()->allocate();
    for (const auto& [tensor, values] : constants_) Device::write(*tensor, values);
    for (const auto& function : functions_) function->prepare();
    Device::finish();
    for (const auto& [tensor, values] : constants_) {
      if (!tensor->is_used()) tensor->allocator()->free();  // the function has its own form of it
    }
    constants_.clear();
  }

  void run(std::span<const Port> inputs, std::span<Port> outputs) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i].host == nullptr) {
        device_.restore(*inputs_[i].image, inputs[i].device);
        continue;
      }
      Device::write(*inputs_[i].plain, inputs[i].host);
      inputs_[i].permute->run();
    }
    for (const auto& function : functions_) function->run();
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i].host == nullptr) {
        outputs[i].device = device_.keep(*outputs_[i].image);
        continue;
      }
      outputs_[i].permute->run();
      Device::read(*outputs_[i].plain, outputs[i].host);
    }
    Device::finish();
  }

 private:
  /// An input or output of the network. `permute` converts between `image`, which the layers use,
  /// and `plain`, which has the host's NCHW order.
  struct Gate {
    Tensor* image;
    Tensor* plain;
    std::unique_ptr<arm::IFunction> permute;
  };

  /// Adds a tensor without allocating it. The library lists sizes from the innermost axis outwards.
  Tensor& add_tensor(const std::vector<int64_t>& sizes,
                     arm::DataLayout layout = arm::DataLayout::NHWC) {
    arm::TensorShape shape;
    for (size_t axis = 0; axis < sizes.size(); ++axis) shape.set(axis, sizes[axis]);
    Tensor& tensor = tensors_.emplace_back();
    tensor.allocator()->init(arm::TensorInfo(shape, 1, arm::DataType::F32, layout));
    return tensor;
  }

  Gate& add_gate(std::vector<Gate>& gates, int image, const Network& network) {
    const ImageShape& shape = network.images[image];
    return gates.emplace_back(
        Gate{images_[image], &add_tensor({shape.rbegin(), shape.rend()}, arm::DataLayout::NCHW),
             nullptr});
  }

  static std::unique_ptr<arm::IFunction> permute(Tensor* from, Tensor* to,
                                                 const arm::PermutationVector& order) {
    check(Device::Permute::validate(from->info(), to->info(), order));
    auto function = std::make_unique<typename Device::Permute>();
    function->configure(from, to, order);
    return function;
  }

  template <typename Function>
  Function& add_function() {
    return static_cast<Function&>(*functions_.emplace_back(std::make_unique<Function>()));
  }

  static arm::ActivationLayerInfo clamp_of(const Layer& layer) {
    using Kind = arm::ActivationLayerInfo::ActivationFunction;
    if (!layer.clamps()) return {};
    if (layer.least == 0 && layer.most >= std::numeric_limits<float>::max()) return {Kind::RELU};
    return {Kind::LU_BOUNDED_RELU, std::min(layer.most, std::numeric_limits<float>::max()),
            std::max(layer.least, std::numeric_limits<float>::lowest())};
  }

  static arm::PadStrideInfo windows_of(const Layer& layer) {
    const auto pad = [&](int side) { return static_cast<unsigned>(layer.pads[side]); };
    return {static_cast<unsigned>(layer.strides[1]),
            static_cast<unsigned>(layer.strides[0]),
            pad(1),
            pad(3),
            pad(0),
            pad(2),
            layer.rounds_up ? arm::DimensionRoundingType::CEIL : arm::DimensionRoundingType::FLOOR};
  }

  void add(const Layer& layer) {
    Tensor* in = images_[layer.inputs[0]];
    Tensor* out = images_[layer.output];
    switch (layer.kind) {
      case Layer::Kind::kConvolution:
        return add_convolution(layer, in, out);
      case Layer::Kind::kMaxPool:
      case Layer::Kind::kAveragePool: {
        const arm::PoolingLayerInfo pooling(
            layer.kind == Layer::Kind::kMaxPool ? arm::PoolingType::MAX : arm::PoolingType::AVG,
            arm::Size2D(layer.kernel[1], layer.kernel[0]), arm::DataLayout::NHWC, windows_of(layer),
            !layer.counts_pads);
        check(Device::Pool::validate(in->info(), out->info(), pooling));
        return add_function<typename Device::Pool>().configure(in, out, pooling);
      }
      case Layer::Kind::kConcat: {
        std::vector<const typename Device::AnyTensor*> parts;
        std::vector<const arm::ITensorInfo*> described;
        described.reserve(layer.inputs.size());
        for (const int image : layer.inputs)
          described.push_back(parts.emplace_back(images_[image])->info());
        check(Device::Concat::validate(described, out->info(), 0));
        return add_function<typename Device::Concat>().configure(parts, out, 0);
      }
      case Layer::Kind::kAdd: {
        Tensor* other = images_[layer.inputs[1]];
        check(Device::Add::validate(in->info(), other->info(), out->info(),
                                    arm::ConvertPolicy::SATURATE));
        return add_function<typename Device::Add>().configure(in, other, out,
                                                              arm::ConvertPolicy::SATURATE);
      }
      case Layer::Kind::kClamp:
        check(Device::Activation::validate(in->info(), out->info(), clamp_of(layer)));
        return add_function<typename Device::Activation>().configure(in, out, clamp_of(layer));
    }
  }

  void add_convolution(const Layer& layer, Tensor* in, Tensor* out) {
    const auto filters = std::ssize(layer.bias);
    const auto channels = static_cast<int64_t>(in->info()->dimension(0));
    Tensor& weights = add_tensor({channels, layer.kernel[1], layer.kernel[0], filters});
    Tensor& bias = add_tensor({filters});
    constants_.insert(constants_.end(),
                      {{&weights, layer.weights.data()}, {&bias, layer.bias.data()}});
    const arm::Size2D dilation(layer.dilations[1], layer.dilations[0]);
    check(Device::Convolution::validate(in->info(), weights.info(), bias.info(), out->info(),
                                        windows_of(layer), arm::WeightsInfo(), dilation,
                                        clamp_of(layer)));
    add_function<typename Device::Convolution>().configure(
        in, &weights, &bias, out, windows_of(layer), arm::WeightsInfo(), dilation, clamp_of(layer));
  }

  Device device_;
  std::deque<Tensor> tensors_;
  std::vector<Tensor*> images_;
  std::vector<std::pair<Tensor*, const float*>> constants_;
  std::vector<Gate> inputs_;
  std::vector<Gate> outputs_;
  std::vector<std::unique_ptr<arm::IFunction>> functions_;
};

std::unique_ptr<Program> neon_program(const Network& network, const std::vector<int>& cpus);
std::unique_ptr<Program> opencl_program(const Network& network);
bool opencl_has_gpu();

}  // namespace parapipe::acl
