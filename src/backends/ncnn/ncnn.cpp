#include "backends/ncnn/ncnn.h"

#include <charconv>
#include <sstream>

#include "backends/layer_backend.h"
#include "platform/cpu_identity.h"

namespace parapipe {
namespace {

constexpr std::string_view kVulkan = "vulkan";

/// A checkout's build has kernels only for the CPU that it was made on. Loading it on an older one
/// would end the process.
void require_cpu_flags(const std::string& needed) {
  const std::string present = cpu_identity() + " ";
  std::istringstream flags(needed);
  for (std::string flag; flags >> flag;) {
    if (present.find(" " + flag + " ") != std::string::npos) continue;
    if (present.find(" " + flag + "\n") != std::string::npos) continue;
    refuse("it was built for a CPU with {}; build parapipe again here, or use a package", flag);
  }
}

class Ncnn final : public LayerBackend {
 public:
  explicit Ncnn(Resources& resources) : LayerBackend(resources, "ncnn") {}

  std::string name() const override { return "ncnn"; }

  Abilities abilities(const EngineChoice& engine) const override {
    const bool is_on_gpu = engine.device.starts_with(kVulkan);
    const bool has_own_form = is_on_gpu || engine.precision != Precision::kExact;
    return {.takes_parts = true,
            .working_form = {has_own_form ? Layout::kEngineOwn : Layout::kChannelBlocks,
                             is_on_gpu ? Memory::kDevice : Memory::kHost},
            .keeps_working_form = is_on_gpu,
            .takes_layers = true,
            .is_always_there = !is_on_gpu};
  }

  void start() override {
    require_cpu_flags(PARAPIPE_NCNN_CPU_FLAGS);
    LayerBackend::start();
  }

  /// Every core and team, and every GPU, in each precision that has hardware.
  std::vector<Processor> offer(const std::vector<Processor>& cpus) override {
    std::vector<Processor> offered;
    for (const Processor& cpu : cpus) {
      // Its teams always share their work dynamically, so one for each set of cores is enough.
      const auto has_more_chunks = [&](const Processor& other) {
        return other.units == cpu.units && chunks_of(other) > chunks_of(cpu);
      };
      if (std::ranges::any_of(cpus, has_more_chunks)) continue;
      add_in_each_precision(with_engine(cpu, name(), ""), module().half_precisions(), offered);
    }

    // The first GPU has the unit "gpu", as it has under the other engines.
    const std::vector<layers::Gpu> gpus = module().gpus();
    for (int number = 0, count = 0; number < isize(gpus); ++number) {
      if (gpus[number].is_software) continue;
      const std::string unit = count == 0 ? "gpu" : fmt::format("gpu.{}", count);
      ++count;
      add_in_each_precision(
          with_engine({unit, "gpu", {unit}}, name(), fmt::format("{}.{}", kVulkan, number)),
          gpus[number].half_precisions, offered);
    }
    return offered;
  }

 private:
  int gpu_of(const EngineChoice& engine) const override {
    const std::string& device = engine.device;
    if (device.empty() || device == "cpu") return kNone;
    if (device == kVulkan) return 0;

    uint8_t number = 0;
    const char* const end = device.data() + device.size();
    if (device.starts_with(fmt::format("{}.", kVulkan))) {
      const auto [after, error] = std::from_chars(device.data() + kVulkan.size() + 1, end, number);
      if (error == std::errc() && after == end) return number;
    }
    refuse("ncnn has the devices 'cpu', 'vulkan', 'vulkan.1' and so on, and no '{}'", device);
  }
};

}  // namespace

std::unique_ptr<Backend> make_ncnn_backend(Resources& resources) {
  return std::make_unique<Ncnn>(resources);
}

}  // namespace parapipe
