#include "report/devices.h"

#include <fmt/ranges.h>

#include "formats/shared_fields.h"
#include "report/table.h"

namespace parapipe {
namespace {

std::string unit_list(const Processor& processor) {
  return fmt::format("{}", fmt::join(processor.units, " "));
}

Json engine_status_json(const DeviceList::EngineStatus& engine) {
  if (!engine.problem.empty()) return {{"name", engine.name}, {"problem", engine.problem}};

  Json object = {{"name", engine.name}, {"version", engine.version}};
  if (!engine.library.empty()) {
    object.update({{"library", engine.library}, {"providers", engine.providers}});
  }
  return object;
}

std::string engine_status_line(const DeviceList::EngineStatus& engine) {
  if (!engine.problem.empty()) return engine.problem + '\n';

  std::string line = fmt::format("engine: {} {}", engine.name, engine.version);
  if (!engine.library.empty()) {
    line += fmt::format(" ({}), with {}", engine.library, fmt::join(engine.providers, ", "));
  }
  return line + '\n';
}

Json devices_json(const DeviceList& devices) {
  Json document = {{"cpu", devices.cpu_name},
                   {"unequal_cores", devices.has_unequal_cores},
                   {"processors", Json::array()},
                   {"extra_processors", Json::array()},
                   {"unusable", Json::array()}};
  if (devices.cpu_limit) document["cpu_limit"] = *devices.cpu_limit;

  for (const auto& [processor, core, is_extra] : devices.usable) {
    Json object = processor_json(processor);
    if (core) object.update({{"core_kind", core->kind}, {"speed", rounded(core->speed, 3)}});
    document[is_extra ? "extra_processors" : "processors"].push_back(std::move(object));
  }
  for (const auto& [name, reason] : devices.unusable) {
    document["unusable"].push_back({{"name", name}, {"reason", reason}});
  }
  for (const DeviceList::EngineStatus& engine : devices.engines) {
    document["engines"].push_back(engine_status_json(engine));
  }

  if (devices.power_sensor) document["power_sensor"] = *devices.power_sensor;
  document["warnings"] = devices.warnings;
  return document;
}

Table devices_table(const DeviceList& devices) {
  Table table = {{"processor", "units", "core kind", "measured speed"}};
  for (const auto& [processor, core, is_extra] : devices.usable) {
    const std::string kind = core ? std::to_string(core->kind) : "-";
    const std::string speed = core ? fmt::format("{:.0f}%", 100 * core->speed) : "-";
    table.push_back({processor.name, unit_list(processor), kind, speed});
  }
  return table;
}

std::string devices_text(const DeviceList& devices) {
  const Table table = devices_table(devices);
  std::string text = fmt::format("{}: the cores in use are {}\n\n{}\n", devices.cpu_name,
                                 devices.has_unequal_cores ? "unequal" : "equal", to_text(table));

  for (const auto& [name, reason] : devices.unusable) {
    text += fmt::format("{} is not used: it is {}\n", name, reason);
  }
  for (const DeviceList::EngineStatus& engine : devices.engines) text += engine_status_line(engine);
  text += fmt::format("power sensor: {}\n",
                      devices.power_sensor.value_or("none that can be read; see --power-command"));
  for (const std::string& warning : devices.warnings) text += fmt::format("warning: {}\n", warning);
  return text;
}

}  // namespace

Rendering render_devices(const DeviceList& devices) {
  return {devices_json(devices), devices_text(devices), devices_table(devices)};
}

Rendering render_modelled_soc(const Soc& soc, const std::string& problem) {
  Json document = {{"name", soc.name}, {"problem", problem}, {"idle_w", soc.idle_w}};
  Table table = {{"processor", "units", "GFLOP/s", "on 3x3", "GB/s", "ms an operator", "W"}};
  for (int p = 0; p < isize(soc.processors); ++p) {
    const Processor& processor = soc.processors[p];
    const Rates& rates = soc.rates[p].value();
    document["processors"].push_back(processor_json(processor));
    table.push_back({processor.name, unit_list(processor), figure(rates.gflops),
                     figure(rates.gflops_3x3), figure(rates.gb_per_s), figure(rates.operator_ms),
                     rates.active_w ? figure(*rates.active_w) : "-"});
  }

  std::string text = fmt::format("{}, as modelled\n\n{}\n", soc.name, to_text(table));
  for (const auto& [figures, source] : soc.basis) {
    document["basis"][figures] = source;
    text += fmt::format("{}: {}\n", figures, source);
  }
  text += fmt::format("\nIt cannot run here: {}\n", problem);
  return {std::move(document), std::move(text), std::move(table)};
}

}  // namespace parapipe
