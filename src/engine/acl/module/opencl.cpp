#include <arm_compute/runtime/CL/CLFunctions.h>
#include <arm_compute/runtime/CL/CLScheduler.h>
#include <arm_compute/runtime/CL/CLTensor.h>

#include <mutex>
#include <optional>

#include "engine/acl/module/graph.h"

namespace parapipe::acl {
namespace {

/// The library has one queue, and one cache of kernels, for the whole process.
std::unique_lock<std::mutex> hold_the_gpu() {
  static std::mutex mutex;
  std::unique_lock lock(mutex);
  if (!arm::opencl_is_available()) throw std::runtime_error("there is no libOpenCL.so");
  if (!arm::CLScheduler::get().is_initialised()) arm::CLScheduler::get().default_init();
  return lock;
}

cl::CommandQueue& queue() { return arm::CLScheduler::get().queue(); }

/// Where a tensor's elements lie in its buffer, whose rows and planes may be padded.
struct Box {
  explicit Box(const arm::ITensorInfo& info)
      : region{info.dimension(0) * sizeof(float), info.dimension(1),
               info.tensor_shape().total_size_upper(2)},
        row(region[0] + (info.padding().left + info.padding().right) * sizeof(float)),
        plane(row * (region[1] + info.padding().top + info.padding().bottom)),
        origin{info.padding().left * sizeof(float), info.padding().top, 0} {}

  std::array<size_t, 3> region;
  size_t row;
  size_t plane;
  std::array<size_t, 3> origin;
};

class OpenCl {
 public:
  using Tensor = arm::CLTensor;
  using AnyTensor = arm::ICLTensor;
  using Activation = arm::CLActivationLayer;
  using Add = arm::CLArithmeticAddition;
  using Concat = arm::CLConcatenateLayer;
  using Convolution = arm::CLConvolutionLayer;
  using Permute = arm::CLPermute;
  using Pool = arm::CLPoolingLayer;

  static void write(Tensor& tensor, const float* values) {
    const Box box(*tensor.info());
    queue().enqueueWriteBufferRect(tensor.cl_buffer(), CL_TRUE, box.origin, kStart, box.region,
                                   box.row, box.plane, 0, 0, values);
  }
  static void read(const Tensor& tensor, float* values) {
    const Box box(*tensor.info());
    queue().enqueueReadBufferRect(tensor.cl_buffer(), CL_TRUE, box.origin, kStart, box.region,
                                  box.row, box.plane, 0, 0, values);
  }
  static void finish() { arm::CLScheduler::get().sync(); }

  static void restore(Tensor& tensor, const std::shared_ptr<void>& kept) {
    const Box box(*tensor.info());
    queue().enqueueCopyBufferRect(*static_cast<cl::Buffer*>(kept.get()), tensor.cl_buffer(), kStart,
                                  box.origin, box.region, 0, 0, box.row, box.plane);
  }

  /// A copy on the device, since the next frame overwrites the tensor.
  std::shared_ptr<void> keep(const Tensor& tensor) {
    std::vector<std::shared_ptr<cl::Buffer>>& copies = copies_[&tensor];
    auto copy =
        std::ranges::find_if(copies, [](const auto& held) { return held.use_count() == 1; });
    if (copy == copies.end()) {
      copy = copies.insert(copy, std::make_shared<cl::Buffer>(
                                     arm::CLScheduler::get().context(), CL_MEM_READ_WRITE,
                                     tensor.info()->tensor_shape().total_size() * sizeof(float)));
    }
    const Box box(*tensor.info());
    queue().enqueueCopyBufferRect(tensor.cl_buffer(), **copy, box.origin, kStart, box.region,
                                  box.row, box.plane, 0, 0);
    return *copy;
  }

 private:
  static constexpr std::array<size_t, 3> kStart{};
  std::map<const Tensor*, std::vector<std::shared_ptr<cl::Buffer>>> copies_;
};

class OpenClProgram final : public Program {
 public:
  explicit OpenClProgram(const Network& network) {
    const auto held = hold_the_gpu();
    graph_.emplace(network);
  }

  void run(std::span<const Port> inputs, std::span<Port> outputs) override {
    const auto held = hold_the_gpu();
    graph_->run(inputs, outputs);
  }

 private:
  std::optional<Graph<OpenCl>> graph_;
};

}  // namespace

std::unique_ptr<Program> opencl_program(const Network& network) {
  return std::make_unique<OpenClProgram>(network);
}

bool opencl_has_gpu() {
  try {
    const auto held = hold_the_gpu();
    return (arm::CLKernelLibrary::get().get_device().getInfo<CL_DEVICE_TYPE>() &
            CL_DEVICE_TYPE_GPU) != 0;
  } catch (const std::exception&) {
    return false;
  }
}

}  // namespace parapipe::acl
