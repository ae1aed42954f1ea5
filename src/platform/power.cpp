#include "platform/power.h"

#include <fmt/ranges.h>

#include <chrono>
#include <future>
#include <thread>
#include <utility>

#include "base/clock.h"
#include "base/text.h"

namespace parapipe {
namespace {

constexpr double kMicro = 1e-6;
constexpr double kMilli = 1e-3;

double reading(const Path& path) {
  const std::optional<double> value = read_number(path);
  if (!value) fail("the power sensor {} can no longer be read", path.string());
  return *value;
}

/// The sum of several sensors; nothing if there are none.
std::optional<PowerSensor> all_of(const char* kind, std::vector<PowerSensor> parts) {
  if (parts.empty()) return std::nullopt;
  std::vector<std::string> names;
  names.reserve(parts.size());
  for (const PowerSensor& part : parts) names.push_back(part.name);
  return PowerSensor{fmt::format("{} ({})", kind, fmt::join(names, ", ")),
                     [parts = std::move(parts)](double seconds) {
                       double joules = 0;
                       for (const PowerSensor& part : parts) joules += part.read(seconds);
                       return joules;
                     }};
}

/// Packages and their memory. Zones of cores lie within those, and "mmio" ones repeat them.
std::optional<PowerSensor> find_powercap(const Path& root) {
  std::vector<PowerSensor> parts;
  for (const Path& zone : folders_in(root / "sys/class/powercap")) {
    const std::string name = read_line(zone / "name");
    const std::optional<double> first = read_number(zone / "energy_uj");  // often for root only
    if (!first || zone.filename().string().find("mmio") != std::string::npos ||
        !(name.starts_with("package") || name == "dram")) {
      continue;
    }
    const double range = read_number(zone / "max_energy_range_uj").value_or(0);
    parts.push_back({name, [zone, range, last = *first](double) mutable {
                       const double now = reading(zone / "energy_uj");
                       const double drawn = now - std::exchange(last, now);
                       return (drawn < 0 ? drawn + range : drawn) * kMicro;
                     }});
  }
  return all_of("powercap", std::move(parts));
}

std::optional<PowerSensor> find_rail(const Path& chip, int channel) {
  const auto file = [&](const char* kind, const char* field) {
    return chip / fmt::format("{}{}_{}", kind, channel, field);
  };
  std::string label = read_line(file("in", "label"));
  if (label.empty()) label = read_line(file("power", "label"));
  if (label.empty()) label = fmt::format("{} {}", read_line(chip / "name"), channel);
  if (const Path power = file("power", "input"); read_number(power)) {
    return PowerSensor{label,
                       [power](double seconds) { return reading(power) * kMicro * seconds; }};
  }
  const Path volts = file("in", "input");
  const Path amps = file("curr", "input");
  if (!read_number(volts) || !read_number(amps)) return std::nullopt;
  return PowerSensor{label, [volts, amps](double seconds) {
                       return reading(volts) * kMilli * reading(amps) * kMilli * seconds;
                     }};
}

/// Only chips that exist to measure rails: a graphics card or a disk also reports its own power.
std::optional<PowerSensor> find_hwmon(const Path& root) {
  constexpr auto kMonitors =
      std::to_array<std::string_view>({"ina", "pac19", "ltc29", "power_meter"});
  constexpr auto kWholeBoard = std::to_array<std::string_view>({"VDD_IN", "POM_5V_IN"});
  std::vector<PowerSensor> parts;
  for (const Path& chip : folders_in(root / "sys/class/hwmon")) {
    const std::string name = read_line(chip / "name");
    if (std::ranges::none_of(kMonitors, [&](auto prefix) { return name.starts_with(prefix); }))
      continue;
    // An INA3221's later channels are its shunt voltages and their sum.
    for (int channel = 1; channel <= (name == "ina3221" ? 3 : 4); ++channel) {
      std::optional<PowerSensor> rail = find_rail(chip, channel);
      if (rail && contains(kWholeBoard, rail->name)) return all_of("hwmon", {*rail});
      if (rail) parts.push_back(std::move(*rail));
    }
  }
  return all_of("hwmon", std::move(parts));
}

std::optional<PowerSensor> find_battery(const Path& root) {
  std::vector<PowerSensor> parts;
  for (const Path& supply : folders_in(root / "sys/class/power_supply")) {
    const bool has_power = read_number(supply / "power_now").has_value();
    if (read_line(supply / "type") != "Battery" || read_line(supply / "status") != "Discharging" ||
        read_line(supply / "scope") == "Device" ||
        (!has_power && !read_number(supply / "current_now"))) {
      continue;
    }
    parts.push_back({supply.filename(), [supply, has_power](double seconds) {
                       // Drivers differ on the sign of a discharge.
                       return seconds * kMicro *
                              std::abs(has_power ? reading(supply / "power_now")
                                                 : reading(supply / "current_now") *
                                                       reading(supply / "voltage_now") * kMicro);
                     }});
  }
  return all_of("battery", std::move(parts));
}

}  // namespace

std::optional<PowerSensor> find_power_sensor(const Path& root) {
  for (const auto find : {find_hwmon, find_powercap, find_battery}) {
    if (auto sensor = find(root)) return sensor;
  }
  return std::nullopt;
}

EnergyMeter::EnergyMeter(PowerSensor sensor) : sensor_(std::move(sensor)) {}

double EnergyMeter::mean_watts(const std::function<void()>& work) {
  constexpr std::chrono::milliseconds kEvery{25};
  sensor_.read(0);
  const double began_ms = now_ms();
  std::future<double> watts;
  std::promise<void> done;  // an exception destroys it first, which ends the reader too
  watts = std::async(std::launch::async, [&, ended = done.get_future()] {
    double joules = 0;
    double last_ms = began_ms;
    for (bool is_last = false; !is_last;) {
      is_last = ended.wait_for(kEvery) == std::future_status::ready;
      const double at_ms = now_ms();
      joules += sensor_.read((at_ms - std::exchange(last_ms, at_ms)) * kMilli);
    }
    return joules / ((last_ms - began_ms) * kMilli);
  });
  work();
  done.set_value();
  return watts.get();
}

double EnergyMeter::idle_watts(double for_ms) {
  const auto rest = [&] {
    std::this_thread::sleep_for(std::chrono::duration<double, std::milli>(for_ms / 2));
  };
  rest();  // sensors average over a while, and clocks take a while to fall
  return mean_watts(rest);
}

}  // namespace parapipe
