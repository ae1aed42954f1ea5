#include <fmt/ranges.h>

#include "backends/registry.h"
#include "commands.h"
#include "formats/shared_fields.h"
#include "onnx/builtin.h"
#include "platform/clocks.h"
#include "platform/cpus.h"
#include "report/table.h"

namespace parapipe::cli {

namespace {

/// For a chip that is described well enough to model, and is not this one.
void print_description(const Arguments& arguments, const Soc& soc, const std::string& problem) {
  Json document = {{"name", soc.name}, {"problem", problem}, {"idle_w", soc.idle_w}};
  Table table = {{"processor", "units", "GFLOP/s", "on 3x3", "GB/s", "ms an operator", "W"}};
  for (int p = 0; p < isize(soc.processors); ++p) {
    const Rates& rates = soc.rates[p].value();
    document["processors"].push_back(processor_json(soc.processors[p]));
    table.push_back({soc.processors[p].name,
                     fmt::format("{}", fmt::join(soc.processors[p].units, " ")),
                     figure(rates.gflops), figure(rates.gflops_3x3), figure(rates.gb_per_s),
                     figure(rates.operator_ms), rates.active_w ? figure(*rates.active_w) : "-"});
  }
  std::string text = fmt::format("{}, as modelled\n\n{}\n", soc.name, to_text(table));
  for (const auto& [figures, source] : soc.basis) {
    document["basis"][figures] = source;
    text += fmt::format("{}: {}\n", figures, source);
  }
  print_result(arguments, document, fmt::format("{}\nIt cannot run here: {}\n", text, problem));
}

/// Empty if its engine starts, whatever operators it then takes.
std::string why_not_usable(const Processor& processor, const Platform& platform) {
  try {
    if (!platform.backends().abilities(processor.engine).runs_everything)
      platform.compiler_for(convolution_chain(1, 1000)).why_not({0}, processor);
  } catch (const InputError& error) {
    return error.what();
  }
  return "";
}

void add_engines(const Platform& platform, Json& document, std::string& text) {
  for (const std::string& name : platform.backends().names()) {
    Json engine = {{"name", name}};
    try {
      const std::string version = platform.backends().find(name).info().version;
      engine["version"] = version;
      text += fmt::format("engine: {} {}", name, version);
      if (const EngineInfo ort = platform.backends().find(name).info(); !ort.library.empty()) {
        engine.update({{"library", ort.library}, {"providers", ort.providers}});
        text += fmt::format(" ({}), with {}", ort.library, fmt::join(ort.providers, ", "));
      }
    } catch (const InputError& error) {
      engine["problem"] = error.what();
      text += error.what();
    }
    text += '\n';
    document["engines"].push_back(std::move(engine));
  }
}

}  // namespace

int devices_command(const Arguments& arguments) {
  const std::optional<Soc> soc = arguments.platform.read_soc();
  Machine machine;
  try {
    machine = arguments.platform.discover();
  } catch (const InputError& error) {
    if (!soc || !std::ranges::all_of(soc->rates, &std::optional<Rates>::has_value)) throw;
    print_description(arguments, *soc, error.what());
    return kDone;
  }
  const bool unequal =
      std::ranges::any_of(machine.core_kinds, [](auto& core) { return core.second > 0; });
  Json document = {{"cpu", machine.topology.name},
                   {"unequal_cores", unequal},
                   {"processors", Json::array()},
                   {"unusable", Json::array()}};
  if (machine.topology.cpu_limit) document["cpu_limit"] = *machine.topology.cpu_limit;

  Table table = {{"processor", "units", "core kind", "measured speed"}};
  std::vector<std::pair<std::string, std::string>> failing;
  for (const Processor& processor : machine.processors) {
    if (const std::string problem = why_not_usable(processor, arguments.platform);
        !problem.empty()) {
      failing.emplace_back(processor.name, "unable to start: " + problem);
      continue;
    }
    Json entry = processor_json(processor);
    table.push_back({processor.name, fmt::format("{}", fmt::join(processor.units, " ")), "-", "-"});
    if (const std::vector<int> cpus = cpus_of(processor);
        cpus.size() == 1 &&
        arguments.platform.backends().abilities(processor.engine).runs_everything) {
      entry["core_kind"] = machine.core_kinds.at(cpus[0]);
      entry["speed"] = rounded(machine.speeds.at(cpus[0]), 3);
      table.back()[2] = std::to_string(machine.core_kinds.at(cpus[0]));
      table.back()[3] = fmt::format("{:.0f}%", 100 * machine.speeds.at(cpus[0]));
    }
    document["processors"].push_back(std::move(entry));
  }
  std::string text = fmt::format("{}: the cores in use are {}\n\n{}\n", machine.topology.name,
                                 unequal ? "unequal" : "equal", to_text(table));
  const auto add_unusable = [&](const std::string& name, const std::string& reason) {
    document["unusable"].push_back({{"name", name}, {"reason", reason}});
    text += fmt::format("{} is not used: it is {}\n", name, reason);
  };
  for (const Cpu& cpu : machine.topology.cpus) {
    if (!cpu.unusable.empty()) add_unusable(cpu_processor({cpu.number}).name, cpu.unusable);
  }
  for (const std::string& name : machine.accelerators)
    add_unusable(name, "not a CPU, and the SoC file names no engine for it");
  for (const auto& [name, reason] : failing) add_unusable(name, reason);

  add_engines(arguments.platform, document, text);
  const std::unique_ptr<EnergyMeter> meter = arguments.platform.open_meter();
  if (meter) document["power_sensor"] = meter->name();
  text += fmt::format("power sensor: {}\n",
                      meter ? meter->name() : "none that can be read; see --power-command");
  const std::vector<std::string> warnings = clock_warnings("/", cpus_in_use(machine));
  document["warnings"] = warnings;
  for (const std::string& warning : warnings) text += fmt::format("warning: {}\n", warning);
  print_result(arguments, document, text);
  return kDone;
}

}  // namespace parapipe::cli
