// Runs a network on a GPU, through Vulkan. A piece is one submission, and a tensor that only later
// pieces on the same GPU read stays in its memory.
#include "backends/ncnn/module/matrices.h"
#include "backends/ncnn/module/programs.h"

#if NCNN_VULKAN
#include <ncnn/command.h>
#include <ncnn/gpu.h>

#include <mutex>

namespace parapipe::ncnn_module {
namespace {

using GpuSamples = std::vector<ncnn::VkMat>;

/// ncnn closes Vulkan when the process exits, which may be before a static runner is destroyed.
/// Whatever still lies on a GPU must then be left alone.
bool is_vulkan_open() { return ncnn::get_gpu_instance() != nullptr; }

/// What all programs on one GPU share. ncnn's allocators are not thread safe, so whoever makes or
/// frees a matrix on the GPU holds the mutex. It is never destroyed.
struct SharedGpu {
  explicit SharedGpu(int number) : device(ncnn::get_gpu_device(number)) {
    if (device == nullptr || !device->is_valid()) {
      throw std::runtime_error("the GPU does not start");
    }
    tensors = device->acquire_blob_allocator();
    staging = device->acquire_staging_allocator();
  }

  static SharedGpu& numbered(int number) {
    static std::mutex mutex;
    static auto& gpus = *new std::map<int, SharedGpu>;
    const std::scoped_lock lock(mutex);
    return gpus.try_emplace(number, number).first->second;
  }

  /// Frees an object that holds memory of this GPU, from any thread.
  template <typename Object>
  std::shared_ptr<Object> guarded(Object* object) {
    return {object, [this](Object* held) {
              const std::scoped_lock lock(mutex);
              if (is_vulkan_open()) delete held;
            }};
  }

  const ncnn::VulkanDevice* device;
  ncnn::VkAllocator* tensors = nullptr;
  ncnn::VkAllocator* staging = nullptr;
  std::recursive_mutex mutex;
};

/// Turns off what the GPU lacks.
ncnn::Option gpu_options(Precision precision, const SharedGpu& gpu) {
  const ncnn::GpuInfo& info = gpu.device->info;
  ncnn::Option options = options_for(precision);
  options.use_vulkan_compute = true;
  options.use_fp16_packed &= info.support_fp16_packed();
  options.use_fp16_storage &= info.support_fp16_storage();
  options.use_fp16_arithmetic &= info.support_fp16_arithmetic() && options.use_fp16_storage;
  options.use_fp16_uniform &= info.support_fp16_uniform() && options.use_fp16_arithmetic;
  options.use_int8_packed = options.use_int8_storage = options.use_int8_arithmetic = false;
  options.use_int8_uniform = options.use_int16_storage = false;
  options.use_subgroup_ops &= info.support_subgroup_ops();
  options.use_shader_local_memory &= info.prefer_shader_local_memory();
  options.use_cooperative_matrix &=
      info.support_cooperative_matrix() && precision != Precision::kExact;

  options.blob_vkallocator = options.workspace_vkallocator = gpu.tensors;
  options.staging_vkallocator = gpu.staging;
  return options;
}

/// ncnn's shader for GELU is the approximation by tanh, which is off by up to 0.0005.
std::vector<Step> gpu_steps(const Network& network) {
  std::vector<Step> steps = plan_steps(network);
  for (Step& step : steps) {
    for (Kernel& kernel : std::exchange(step.kernels, {})) {
      std::ranges::move(kernel.type == "GELU" ? gelu_from_erf() : std::vector{std::move(kernel)},
                        std::back_inserter(step.kernels));
    }
  }
  return steps;
}

/// All of a program that lies on the GPU. Its methods are called with the GPU's mutex held.
class GpuNetwork {
 public:
  GpuNetwork(const layers::ProgramRequest& request, SharedGpu& gpu, layers::Host& host)
      : network_{request.network.operands, {}, request.network.inputs, request.network.outputs},
        steps_(gpu_steps(request.network)),
        gpu_(gpu),
        options_(gpu_options(request.precision, gpu)),
        on_host_(Precision::kExact, 1, host),
        weights_(gpu.device),
        constants_(network_.operands.size()) {
    for (Step& step : steps_) prepare_kernels(step);

    ncnn::VkCompute commands(gpu_.device);
    for (const Step& step : steps_) {
      for (const int input : step.layer.inputs) {
        const layers::Constant& constant = network_.operands[input].constant;
        if (constant.empty()) continue;
        constants_[input] = upload(constant.values().data(), input, commands);
      }
    }
    check_status(commands.submit_and_wait(), "copying constants to the GPU");
  }

  GpuNetwork(const GpuNetwork&) = delete;
  GpuNetwork& operator=(const GpuNetwork&) = delete;
  ~GpuNetwork() {
    for (const auto& of_step : kernels_) {
      for (const auto& kernel : of_step) kernel->destroy_pipeline(options_);
    }
  }

  void run(std::span<const layers::Port> inputs, std::span<layers::Port> outputs) {
    std::vector<GpuSamples> values = constants_;
    ncnn::VkCompute commands(gpu_.device);
    for (size_t i = 0; i < inputs.size(); ++i) {
      const int operand = network_.inputs[i];
      values[operand] = inputs[i].host == nullptr
                            ? *std::static_pointer_cast<GpuSamples>(inputs[i].device)
                            : upload(inputs[i].host, operand, commands);
    }

    for (size_t step = 0; step < steps_.size(); ++step) {
      record_step(step, values, commands);
      for (const int operand : steps_[step].last_reads) values[operand].clear();
    }

    // Each pair is a matrix that the commands will fill, and the output's memory for it.
    std::vector<std::pair<ncnn::Mat, ncnn::Mat>> downloads;
    for (size_t i = 0; i < outputs.size(); ++i) {
      const GpuSamples& made = values[network_.outputs[i]];
      if (outputs[i].host == nullptr) {
        outputs[i].device = gpu_.guarded(new GpuSamples(made));
        continue;
      }
      for (int sample = 0; sample < std::ssize(made); ++sample) {
        downloads.emplace_back(ncnn::Mat(),
                               row_major(outputs[i].host, network_.outputs[i], sample));
        commands.record_download(made[sample], downloads.back().first, options_);
        if (downloads.back().first.empty()) throw std::bad_alloc();
      }
    }
    check_status(commands.submit_and_wait(), "running on the GPU");
    for (const auto& [downloaded, place] : downloads) on_host_.copy(downloaded, place);
  }

 private:
  void prepare_kernels(Step& step) {
    ncnn::VkWeightStagingAllocator staging(gpu_.device);
    ncnn::Option uploading = options_;
    uploading.blob_vkallocator = uploading.workspace_vkallocator = &weights_;
    uploading.staging_vkallocator = &staging;

    ncnn::VkTransfer transfer(gpu_.device);
    std::vector<std::unique_ptr<ncnn::Layer>>& of_step = kernels_.emplace_back();
    for (Kernel& kernel : step.kernels) {
      ncnn::Layer& made = *of_step.emplace_back(ncnn::create_layer_vulkan(kernel.type.c_str()));
      made.vkdev = gpu_.device;
      kernel.prepare(made, options_);
      check_status(made.support_vulkan ? made.upload_model(transfer, uploading) : -1,
                   step.layer.origin);
      kernel.weights.clear();
    }
    check_status(transfer.submit_and_wait(), step.layer.origin);
  }

  ncnn::Mat row_major(const float* elements, int operand, int sample) const {
    const Sizes sizes = Samples(network_.sizes(operand)).sizes;
    return on_host_.view(const_cast<float*>(elements + sample * layers::element_count(sizes)),
                         sizes, {});
  }

  GpuSamples upload(const float* elements, int operand, ncnn::VkCompute& commands) const {
    GpuSamples uploaded(Samples(network_.sizes(operand)).count);
    for (int sample = 0; sample < std::ssize(uploaded); ++sample) {
      // The copy has the gaps between its channels that ncnn expects.
      commands.record_upload(on_host_.repacked(row_major(elements, operand, sample), {}),
                             uploaded[sample], options_);
      if (uploaded[sample].empty()) throw std::bad_alloc();
    }
    return uploaded;
  }

  void record_step(size_t index, std::vector<GpuSamples>& values, ncnn::VkCompute& commands) {
    const Step& step = steps_[index];
    const Layer& layer = step.layer;
    if (step.kernels.empty()) {
      values[layer.output] = chosen_samples(network_, layer, values);
      return;
    }

    for (int sample = 0; sample < Samples(network_.sizes(layer.output)).count; ++sample) {
      GpuSamples current;
      for (const int input : layer.inputs) {
        current.push_back(values[input][values[input].size() == 1 ? 0 : sample]);
      }
      ncnn::VkMat kept;
      for (size_t k = 0; k < step.kernels.size(); ++k) {
        const ncnn::Layer& kernel = *kernels_[index][k];
        if (step.kernels[k].keeps_input) kept = current.front();
        if (!kernel.one_blob_only && !kept.empty()) current.push_back(std::exchange(kept, {}));
        check_status(record_kernel(kernel, current, commands), layer.origin);
      }
      values[layer.output].push_back(current.front());
    }
  }

  /// Replaces the inputs in `matrices` by the result.
  int record_kernel(const ncnn::Layer& kernel, GpuSamples& matrices, ncnn::VkCompute& commands) {
    constexpr int kBlock = 4;
    for (ncnn::VkMat& matrix : matrices) {
      const int first_size = matrix.dims == 1 ? matrix.w : matrix.dims == 2 ? matrix.h : matrix.c;
      const bool is_packed =
          kernel.support_vulkan_packing && first_size * matrix.elempack % kBlock == 0;
      if (matrix.elempack == (is_packed ? kBlock : 1)) continue;
      const ncnn::VkMat given = std::exchange(matrix, {});
      gpu_.device->convert_packing(given, matrix, is_packed ? kBlock : 1, commands, options_);
    }

    if (kernel.one_blob_only && kernel.support_inplace && *matrices[0].refcount == 1) {
      return kernel.forward_inplace(matrices[0], commands, options_);
    }
    const GpuSamples given = std::exchange(matrices, GpuSamples(1));
    return kernel.one_blob_only ? kernel.forward(given[0], matrices[0], commands, options_)
                                : kernel.forward(given, matrices, commands, options_);
  }

  /// Its layers are in `steps_`.
  Network network_;
  std::vector<Step> steps_;
  SharedGpu& gpu_;
  ncnn::Option options_;
  Matrices on_host_;
  ncnn::VkWeightAllocator weights_;

  /// By step, and by operand.
  std::vector<std::vector<std::unique_ptr<ncnn::Layer>>> kernels_;
  std::vector<GpuSamples> constants_;
};

class VulkanProgram final : public layers::Program {
 public:
  VulkanProgram(const layers::ProgramRequest& request, layers::Host& host)
      : gpu_(SharedGpu::numbered(request.gpu)) {
    const std::scoped_lock lock(gpu_.mutex);
    network_ = gpu_.guarded(new GpuNetwork(request, gpu_, host));
  }

  void run(std::span<const layers::Port> inputs, std::span<layers::Port> outputs,
           layers::Team& /*team*/) override {
    const std::scoped_lock lock(gpu_.mutex);
    network_->run(inputs, outputs);
  }

 private:
  SharedGpu& gpu_;
  std::shared_ptr<GpuNetwork> network_;
};

}  // namespace

std::vector<layers::Gpu> vulkan_gpus() {
  constexpr int kCpuType = 3;
  std::vector<layers::Gpu> gpus;
  for (int number = 0; number < ncnn::get_gpu_count(); ++number) {
    const ncnn::GpuInfo& info = ncnn::get_gpu_info(number);
    gpus.push_back({.is_software = info.type() == kCpuType});
    if (info.support_fp16_storage()) gpus.back().half_precisions = {Precision::kFp16};
  }
  return gpus;
}

void check_for_vulkan(const layers::ProgramRequest& request) {
  const auto exists = [](const Kernel& kernel) {
    return std::unique_ptr<ncnn::Layer>(ncnn::create_layer_vulkan(kernel.type.c_str())) != nullptr;
  };
  for (const Step& step : gpu_steps(request.network)) {
    if (regroups_samples(request.network, step) || !std::ranges::all_of(step.kernels, exists)) {
      throw std::runtime_error(step.layer.origin + ": it is not covered on a GPU");
    }
  }
}

std::unique_ptr<layers::Program> vulkan_program(const layers::ProgramRequest& request,
                                                layers::Host& host) {
  return std::make_unique<VulkanProgram>(request, host);
}

}  // namespace parapipe::ncnn_module

#else

namespace parapipe::ncnn_module {

std::vector<layers::Gpu> vulkan_gpus() { return {}; }

void check_for_vulkan(const layers::ProgramRequest& /*request*/) {
  throw std::logic_error("there is no GPU without Vulkan");
}

std::unique_ptr<layers::Program> vulkan_program(const layers::ProgramRequest& /*request*/,
                                                layers::Host& /*host*/) {
  throw std::logic_error("there is no GPU without Vulkan");
}

}  // namespace parapipe::ncnn_module

#endif
