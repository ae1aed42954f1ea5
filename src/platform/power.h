// Reading the power that the machine draws. Paths and units are those of the kernel's powercap,
// hwmon and power_supply interfaces.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/files.h"

namespace parapipe {

struct PowerSensor {
  /// Says what it covers, such as "powercap (package-0)".
  std::string name;
  /// The joules drawn since the last call, which was `seconds` ago. Throws RunError.
  std::function<double(double seconds)> read;
};

/// The first there is of a power monitor chip, the CPU's own counters and a discharging battery.
/// `root` stands for "/".
std::optional<PowerSensor> find_power_sensor(const Path& root);

/// A shell command that prints watts: a line at a time for as long as it runs, or one line, in
/// which case it is run again and again. Throws InputError if it gives no number.
PowerSensor command_sensor(const std::string& command);

/// Reads a sensor on a thread of its own, often enough to see each wrap of a counter.
class EnergyMeter {
 public:
  explicit EnergyMeter(PowerSensor sensor);

  const std::string& name() const { return sensor_.name; }
  /// The mean power while `work` runs. Throws RunError if the sensor fails.
  double mean_watts(const std::function<void()>& work);
  /// The same while this process does nothing.
  double idle_watts(double for_ms);

 private:
  PowerSensor sensor_;
};

}  // namespace parapipe
