#include <fmt/ranges.h>

#include "commands.h"
#include "engine/ort/ort_engine.h"
#include "machine/cpus.h"
#include "plan/shared_fields.h"
#include "report/table.h"

namespace parapipe::cli {

int devices_command(const Arguments& arguments) {
  const Machine machine = arguments.platform.discover();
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
  for (const Cpu& cpu : machine.topology.cpus) {
    if (cpu.unusable.empty()) continue;
    const std::string name = cpu_processor({cpu.number}).name;
    document["unusable"].push_back({{"name", name}, {"reason", cpu.unusable}});
    text += fmt::format("{} is not used: it is {}\n", name, cpu.unusable);
  }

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
