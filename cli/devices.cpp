#include <fmt/ranges.h>

#include "commands.h"
#include "engine/ort/ort_engine.h"
#include "machine/cpus.h"
#include "plan/shared_fields.h"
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
  for (const Processor& processor : machine.processors) {
    Json entry = processor_json(processor);
    table.push_back({processor.name, fmt::format("{}", fmt::join(processor.units, " ")), "-", "-"});
    if (const std::vector<int> cpus = cpus_of(processor); cpus.size() == 1) {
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
    add_unusable(name, "not a CPU, and no engine drives it");

  Json engine = {{"name", "onnxruntime"}};
  try {
    const OrtDescription ort = describe_ort(arguments.platform.ort_library);
    engine.update({{"version", ort.version}, {"library", ort.path}});
    text += fmt::format("engine: ONNX Runtime {} ({})\n", ort.version, ort.path);
  } catch (const InputError& error) {
    engine["problem"] = error.what();
    text += fmt::format("engine: {}\n", error.what());
  }
  document["engines"] = Json::array({engine});
  print_result(arguments, document, text);
  return kDone;
}

}  // namespace parapipe::cli
