#include "platform/clock_control.h"

#include <fmt/ranges.h>

#include <array>
#include <cmath>
#include <map>
#include <sstream>

#include "base/environment.h"
#include "base/text.h"
#include "platform/cpus.h"

namespace parapipe {
namespace {

constexpr const char* kDevfreqFolder = "sys/class/devfreq";

Path cpufreq_folder(const Path& root, int cpu) {
  return root / fmt::format("sys/devices/system/cpu/cpu{}/cpufreq", cpu);
}

ClockControl cpufreq_files(const Path& folder) {
  return {folder / "scaling_min_freq", folder / "scaling_max_freq", 1e3};
}

ClockControl devfreq_files(const Path& folder) {
  return {folder / "min_freq", folder / "max_freq", 1e6};
}

/// The numbers on the file's first line, in rising order, each divided by `unit`.
std::vector<double> read_sorted(const Path& file, double unit) {
  std::vector<double> numbers;
  std::istringstream line(read_line(file));
  for (double number = 0; line >> number;) intern(numbers, number / unit);
  std::ranges::sort(numbers);
  return numbers;
}

double read_control_mhz(const ClockControl& control, const Path& file) {
  return read_number(file).value_or(0) / control.units_per_mhz;
}

/// Drivers such as intel_pstate list no steps, and take any clock in their range. The limit that is
/// in force is a step too, since that is where a profile is made.
std::vector<double> even_steps(double lowest_mhz, double top_mhz, double limit_mhz) {
  constexpr double kStepMhz = 200;
  if (lowest_mhz == 0) return {};
  std::vector<double> steps_mhz;
  for (int step = 0; lowest_mhz + step * kStepMhz < top_mhz; ++step) {
    steps_mhz.push_back(lowest_mhz + step * kStepMhz);
  }
  steps_mhz.push_back(top_mhz);
  if (limit_mhz > lowest_mhz && limit_mhz < top_mhz) intern(steps_mhz, limit_mhz);
  std::ranges::sort(steps_mhz);
  return steps_mhz;
}

void add_domain(ClockDomain domain, const ClockControl& control,
                const std::vector<Processor>& processors, std::vector<ClockDomain>& domains) {
  domain.mhz = control.steps_mhz;
  std::erase_if(domain.mhz, [&](double mhz) { return mhz < 1 || mhz > control.busy_mhz(); });
  if (domain.mhz.empty() || domain.mhz.size() > kMostClockSteps) return;
  domain.shares = unit_shares(domain, processors);
  domains.push_back(std::move(domain));
}

/// Where each core has a policy of its own, as on x86-64, those with equal clocks make one domain.
void add_cpu_domains(const Path& root, const std::vector<Processor>& processors,
                     std::vector<ClockDomain>& domains) {
  std::map<std::string, std::vector<int>> by_policy;
  for (const Processor& processor : processors) {
    for (const int cpu : cpus_of(processor)) {
      const std::string related = read_line(cpufreq_folder(root, cpu) / "related_cpus");
      const ClockControl control = read_cpufreq(root, cpu);
      const bool is_alone = related.find_first_of(" -,") == std::string::npos;
      const std::string like = fmt::format("{} to {}", control.steps_mhz.size(), control.top_mhz);
      intern(by_policy[is_alone ? like : related], cpu);
    }
  }

  for (auto& [policy, cpus] : by_policy) {
    std::ranges::sort(cpus);
    const Processor named = cpu_processor(cpus);
    add_domain({named.name, named.units}, read_cpufreq(root, cpus.front()), processors, domains);
  }
}

/// A device belongs to a unit only if each is the machine's only one of its kind.
void add_accelerator_domain(const Path& root, const char* kind, std::string_view role,
                            const std::vector<Processor>& processors,
                            std::vector<ClockDomain>& domains) {
  std::vector<Path> devices = folders_in(root / kDevfreqFolder);
  std::erase_if(devices,
                [&](const Path& device) { return devfreq_role(device.filename()) != role; });

  std::vector<std::string> units;
  for (const Processor& processor : processors) {
    for (const std::string& unit : processor.units) {
      if (processor.kind == kind && !parse_cpu_name(unit)) intern(units, unit);
    }
  }
  if (devices.size() != 1 || units.size() != 1) return;
  add_domain({.name = units.front(), .units = units, .devfreq = devices.front().filename()},
             read_devfreq(devices.front()), processors, domains);
}

/// The CPUs that the domain's units stand for. It is empty if any of them is no CPU.
std::vector<int> cpus_of_domain(const ClockDomain& domain) {
  std::vector<int> cpus = cpus_of({.units = domain.units});
  if (cpus.size() != domain.units.size()) cpus.clear();
  return cpus;
}

}  // namespace

Path clocks_root() {
  const std::string chosen = environment_variable("PARAPIPE_CLOCKS_ROOT");
  return chosen.empty() ? "/" : chosen;
}

// With intel_pstate and its like, "powersave" follows the load too, and they list no steps.
double ClockControl::busy_mhz() const {
  if (governor == "powersave" && lists_steps) return least_mhz;
  const double mhz =
      governor == "userspace" && now_mhz > 0 ? std::min(now_mhz, most_mhz) : most_mhz;

  // A limit between two steps allows the lower one.
  const auto above = std::ranges::lower_bound(steps_mhz, mhz + 1);
  return lists_steps && above != steps_mhz.begin() ? *std::prev(above) : mhz;
}

std::string ClockControl::text_for(double mhz) const {
  const int step = step_of(steps_mhz, mhz);
  return std::to_string(std::llround((step == kNone ? mhz : steps_mhz[step]) * units_per_mhz));
}

ClockControl read_cpufreq(const Path& root, int cpu) {
  const Path folder = cpufreq_folder(root, cpu);
  ClockControl control = cpufreq_files(folder);
  control.governor = read_line(folder / "scaling_governor");
  control.least_mhz = read_control_mhz(control, control.least_file);
  control.most_mhz = read_control_mhz(control, control.most_file);
  control.top_mhz = read_control_mhz(control, folder / "cpuinfo_max_freq");
  control.now_mhz = read_control_mhz(control, folder / "scaling_cur_freq");
  control.steps_mhz = read_sorted(folder / "scaling_available_frequencies", control.units_per_mhz);
  control.lists_steps = !control.steps_mhz.empty();
  if (!control.lists_steps) {
    control.steps_mhz = even_steps(read_control_mhz(control, folder / "cpuinfo_min_freq"),
                                   control.top_mhz, control.most_mhz);
  }
  return control;
}

ClockControl read_devfreq(const Path& folder) {
  ClockControl control = devfreq_files(folder);
  control.governor = read_line(folder / "governor");
  control.least_mhz = read_control_mhz(control, control.least_file);
  control.most_mhz = read_control_mhz(control, control.most_file);
  control.now_mhz = read_control_mhz(control, folder / "cur_freq");
  control.steps_mhz = read_sorted(folder / "available_frequencies", control.units_per_mhz);
  control.lists_steps = !control.steps_mhz.empty();
  control.top_mhz = control.lists_steps ? control.steps_mhz.back() : 0;
  return control;
}

std::string_view devfreq_role(const std::string& device) {
  struct Role {
    std::string_view name;
    std::vector<std::string_view> words;
  };
  const std::vector<Role> roles = {
      {"GPU", {"gpu", "mali", "bifrost", "kgsl-3d", "ga10b", "gv11b"}},
      {"NPU", {"npu", "nvdla"}},
      {"memory", {"dmc", "ddr", "dram", "emc", "bwmgr", "memory"}},
  };
  for (const Role& role : roles) {
    for (const std::string_view word : role.words) {
      if (device.find(word) != std::string::npos) return role.name;
    }
  }
  return "";
}

std::vector<ClockDomain> find_clock_domains(const Path& root,
                                            const std::vector<Processor>& processors) {
  std::vector<ClockDomain> domains;
  add_cpu_domains(root, processors, domains);
  add_accelerator_domain(root, "gpu", "GPU", processors, domains);
  add_accelerator_domain(root, "npu", "NPU", processors, domains);
  return domains;
}

std::vector<ClockControl> controls_of(const Path& root, const ClockDomain& domain) {
  // The name comes from a file, so it is looked up and never made into a path.
  std::vector<ClockControl> controls;
  for (const Path& device : folders_in(root / kDevfreqFolder)) {
    if (device.filename() == domain.devfreq) controls.push_back(read_devfreq(device));
  }

  // The CPUs of one policy have links to the same folder.
  for (const int cpu : cpus_of_domain(domain)) {
    ClockControl control = read_cpufreq(root, cpu);
    const auto is_same = [&](const ClockControl& other) {
      std::error_code absent;
      return equivalent(other.most_file, control.most_file, absent);
    };
    if (std::ranges::none_of(controls, is_same)) controls.push_back(std::move(control));
  }

  if (!std::ranges::all_of(controls, &ClockControl::exists)) controls.clear();
  return controls;
}

std::string command_to_hold(const ClockDomain& domain, double mhz) {
  if (!domain.devfreq.empty()) {
    const Path folder = Path("/") / kDevfreqFolder / Path(domain.devfreq).filename();
    return command_to_hold({devfreq_files(folder)}, mhz);
  }

  const std::vector<int> cpus = cpus_of_domain(domain);
  if (cpus.empty()) return "";
  const std::string numbers = fmt::format("{}", fmt::join(cpus, ","));
  return fmt::format(
      "echo {} | sudo tee /sys/devices/system/cpu/cpu{}/cpufreq/scaling_{{min,max}}_freq",
      cpufreq_files("").text_for(mhz), cpus.size() > 1 ? "{" + numbers + "}" : numbers);
}

// Before Linux 5.4, the lower limit may never be above the upper one.
std::string command_to_hold(const std::vector<ClockControl>& controls, double mhz) {
  if (controls.empty()) return "";
  std::string command = fmt::format("echo {} | sudo tee", controls.front().text_for(mhz));
  for (const ClockControl& control : controls) {
    std::array files = {control.least_file, control.most_file};
    if (control.exists() && mhz > control.most_mhz) std::ranges::reverse(files);
    for (const Path& file : files) command += " " + shell_word(file);
  }
  return command;
}

}  // namespace parapipe
