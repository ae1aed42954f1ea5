#include "platform/clocks.h"

#include <array>
#include <map>

#include "platform/clock_control.h"
#include "platform/cpus.h"
#include "platform/thermal.h"

namespace parapipe {
namespace {

/// `governor_file` is where the user can change the governor.
std::vector<std::string> problems_of(const ClockControl& clock, const std::string& governor_file) {
  std::vector<std::string> problems;

  // A "passive" clock follows another, which gets the warning. Tools such as jetson_clocks keep the
  // governor, and hold the clock by leaving it no range.
  constexpr auto kSteadyGovernors =
      std::to_array<std::string_view>({"", "performance", "userspace", "passive"});
  const bool is_held = clock.most_mhz > 0 && clock.least_mhz >= clock.most_mhz;
  if (!is_held && !contains(kSteadyGovernors, clock.governor)) {
    const char* effect = clock.governor == "powersave" ? "lowers the clock to save power"
                                                       : "changes the clock with the load";
    problems.push_back(fmt::format("the governor '{}' {}; write 'performance' to {}",
                                   clock.governor, effect, governor_file));
  }

  if (clock.most_mhz > 0 && clock.most_mhz < clock.top_mhz) {
    problems.push_back(
        fmt::format("the clock is capped at {:.0f} MHz of {:.0f}, by heat or a power mode",
                    clock.most_mhz, clock.top_mhz));
  }
  return problems;
}

}  // namespace

std::vector<std::string> clock_warnings(const Path& root, const std::vector<int>& cpus) {
  std::map<std::string, std::vector<int>> cpus_with_problem;
  for (const int cpu : cpus) {
    for (const std::string& problem :
         problems_of(read_cpufreq(root, cpu), "cpufreq/scaling_governor")) {
      cpus_with_problem[problem].push_back(cpu);
    }
  }

  std::vector<std::string> warnings;
  warnings.reserve(cpus_with_problem.size());
  for (const auto& [problem, where] : cpus_with_problem) {
    warnings.push_back(fmt::format("on {}, {}", cpu_processor(where).name, problem));
  }

  for (const Path& device : folders_in(root / "sys/class/devfreq")) {
    const std::string_view role = devfreq_role(device.filename());
    if (role.empty()) continue;
    const Path governor_file = "/sys/class/devfreq" / device.filename() / "governor";
    for (const std::string& problem : problems_of(read_devfreq(device), governor_file)) {
      warnings.push_back(fmt::format("on the {}, {}", role, problem));
    }
  }

  if (const auto hot = find_hot_zone(root)) {
    warnings.push_back(
        fmt::format("{} is at {:.0f} C, where the chip throttles", hot->name, hot->celsius));
  }
  return warnings;
}

}  // namespace parapipe
