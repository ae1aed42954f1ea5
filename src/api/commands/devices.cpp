// The devices command.
#include "report/devices.h"

#include "api/commands/arguments.h"
#include "backends/registry.h"
#include "onnx/builtin.h"
#include "platform/clocks.h"
#include "platform/core_speed.h"
#include "platform/cpus.h"

namespace parapipe {
namespace {

/// Empty if the processor's engine starts, whichever operators it then takes.
std::string why_not_usable(const Processor& processor, const Platform& platform) {
  if (platform.backends().abilities(processor.engine).runs_everything) return "";
  try {
    platform.compiler_for(convolution_chain(1, 1000)).why_not({0}, processor);
  } catch (const InputError& error) {
    return error.what();
  }
  return "";
}

/// Several engines may offer one core. Its kind and speed are shown only for the first of them.
std::optional<DeviceList::Core> core_of(const Processor& processor, const Machine& machine) {
  const std::vector<int> cpus = cpus_of(processor);
  if (cpus.size() != 1 || processor.engine != machine.processors.front().engine)
    return std::nullopt;
  return DeviceList::Core{machine.core_kinds.at(cpus[0]), machine.speeds.at(cpus[0])};
}

DeviceList::EngineStatus engine_status(const std::string& name, const Platform& platform) {
  DeviceList::EngineStatus status{.name = name};
  try {
    EngineInfo info = platform.backends().find(name).info();
    status.version = std::move(info.version);
    status.library = std::move(info.library);
    status.providers = std::move(info.providers);
  } catch (const InputError& error) {
    status.problem = error.what();
  }
  return status;
}

void list_processors(const Machine& machine, const Platform& platform, DeviceList& list) {
  for (const Cpu& cpu : machine.topology.cpus) {
    if (cpu.unusable.empty()) continue;
    list.unusable.push_back({cpu_processor({cpu.number}).name, cpu.unusable});
  }
  for (const Processor& processor : machine.without_engine) {
    list.unusable.push_back({processor.name, missing_engine_reason(processor)});
  }

  for (int p = 0; p < isize(machine.processors); ++p) {
    const Processor& processor = machine.processors[p];
    const std::string problem = why_not_usable(processor, platform);
    if (problem.empty()) {
      list.usable.push_back({processor, core_of(processor, machine), machine.is_extra(p)});
    } else {
      list.unusable.push_back({processor.name, "unable to start: " + problem});
    }
  }
}

DeviceList list_devices(const Machine& machine, const Platform& platform) {
  const auto is_slower_kind = [](const auto& cpu_and_kind) { return cpu_and_kind.second > 0; };
  DeviceList list{.cpu_name = machine.topology.name,
                  .has_unequal_cores = std::ranges::any_of(machine.core_kinds, is_slower_kind),
                  .cpu_limit = machine.topology.cpu_limit};

  list_processors(machine, platform, list);
  for (const std::string& name : platform.backends().names()) {
    list.engines.push_back(engine_status(name, platform));
  }

  if (const std::unique_ptr<EnergyMeter> meter = platform.open_meter()) {
    list.power_sensor = meter->name();
  }
  list.warnings = clock_warnings("/", cpus_in_use(machine));
  return list;
}

}  // namespace

commands::Report commands::devices(const Options& options) {
  const Platform& platform = options.values().platform;
  const std::optional<Soc> soc = platform.read_soc();

  Machine machine;
  try {
    // The list itself says which accelerators have no engine.
    machine = discover(read_topology(), soc, measure_core_speeds, platform.catalogue(),
                       {.allows_half = true}, /*warns=*/false);
  } catch (const InputError& error) {
    // The SoC file is for another chip. It is still of use if it is complete enough to model.
    const bool can_be_modelled =
        soc && std::ranges::all_of(soc->rates, &std::optional<Rates>::has_value);
    if (!can_be_modelled) throw;
    return to_report(render_modelled_soc(*soc, error.what()), options.values());
  }
  return to_report(render_devices(list_devices(machine, platform)), options.values());
}

}  // namespace parapipe
