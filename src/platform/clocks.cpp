#include "platform/clocks.h"

#include <map>

#include "platform/cpus.h"
#include "platform/thermal.h"

namespace parapipe {

std::vector<std::string> clock_warnings(const Path& root, const std::vector<int>& cpus) {
  std::map<std::string, std::vector<int>> cpus_with_problem;
  for (const int cpu : cpus) {
    const Path folder = root / fmt::format("sys/devices/system/cpu/cpu{}/cpufreq", cpu);
    const std::string governor = read_line(folder / "scaling_governor");
    if (!governor.empty() && governor != "performance" && governor != "userspace") {
      const std::string problem = fmt::format(
          "the governor '{}' changes the clock with the load; write 'performance' to "
          "cpufreq/scaling_governor",
          governor);
      cpus_with_problem[problem].push_back(cpu);
    }

    const double allowed_khz = read_number(folder / "scaling_max_freq").value_or(kInfinity);
    const double top_khz = read_number(folder / "cpuinfo_max_freq").value_or(0);
    if (allowed_khz < top_khz) {
      const std::string problem =
          fmt::format("the clock is capped at {:.0f} MHz of {:.0f}, by heat or a power mode",
                      allowed_khz / 1000, top_khz / 1000);
      cpus_with_problem[problem].push_back(cpu);
    }
  }

  std::vector<std::string> warnings;
  warnings.reserve(cpus_with_problem.size() + 1);
  for (const auto& [problem, where] : cpus_with_problem) {
    warnings.push_back(fmt::format("on {}, {}", cpu_processor(where).name, problem));
  }
  if (const auto hot = find_hot_zone(root)) {
    warnings.push_back(
        fmt::format("{} is at {:.0f} C, where the chip throttles", hot->name, hot->celsius));
  }
  return warnings;
}

}  // namespace parapipe
