// The entry point of the ncnn module. backends/layer_module.h describes its interface.
#include <ncnn/cpu.h>

#include "backends/ncnn/module/matrices.h"
#include "backends/ncnn/module/programs.h"

namespace parapipe::ncnn_module {
namespace {

class Library final : public layers::Module {
 public:
  std::string version() const override {
    return std::string(NCNN_VERSION_STRING) + (NCNN_VULKAN ? "" : ", built without Vulkan");
  }

  std::vector<Precision> half_precisions() const override {
    if (ncnn::cpu_support_arm_asimdhp() != 0) return {Precision::kFp16};
    if (ncnn::cpu_support_x86_avx512_bf16() != 0) return {Precision::kBf16};
    return {};
  }

  // Every CPU can hold its tensors as bf16, and widen them as it computes.
  bool computes_in(Precision precision, int gpu) override {
    if (precision == Precision::kExact || (gpu < 0 && precision == Precision::kBf16)) return true;
    const std::vector<Precision> native = gpu < 0 ? half_precisions() : gpus()[gpu].half_precisions;
    return std::ranges::find(native, precision) != native.end();
  }

  int channel_block() const override { return largest_block(); }

  std::vector<layers::Gpu> gpus() override { return vulkan_gpus(); }

  void check(const layers::ProgramRequest& request) override {
    if (request.gpu >= 0) return check_for_vulkan(request);
    plan_steps(request.network);
  }

  std::unique_ptr<layers::Program> compile(const layers::ProgramRequest& request,
                                           layers::Host& host) override {
    return request.gpu >= 0 ? vulkan_program(request, host) : cpu_program(request, host);
  }
};

}  // namespace
}  // namespace parapipe::ncnn_module

parapipe::layers::Module* parapipe_layer_module() {
  static auto* const library = new parapipe::ncnn_module::Library;
  return library;
}
