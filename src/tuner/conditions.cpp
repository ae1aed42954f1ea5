#include "tuner/conditions.h"

#include <fmt/ranges.h>

#include <future>

#include "base/text.h"
#include "platform/cpus.h"

namespace parapipe {
namespace {

/// Names those who took the time, as in "other programs took 0.9 cores".
std::string who_interfered(const Interference& lost) {
  constexpr double kWorthNamingCores = 0.05;
  std::vector<std::string> causes;
  const auto add = [&](const char* who, double lost_ms) {
    const double cores = lost.in_cores(lost_ms);
    if (cores >= kWorthNamingCores) causes.push_back(fmt::format("{} {:.1f} cores", who, cores));
  };
  add("other programs took", lost.other_programs_ms);
  add("the virtual machine's host took", lost.stolen_ms);
  add("the cgroup's CPU limit withheld", lost.throttled_ms);
  return fmt::format("{}", fmt::join(causes, " and "));
}

}  // namespace

bool differ_beyond_noise(double early_ms, double late_ms) {
  constexpr double kSteadyRatio = 1.35;

  // The time of a very quick frame is mostly that of waking threads, which varies on any machine.
  constexpr double kWakingMs = 0.25;
  return std::max(early_ms, late_ms) > kSteadyRatio * std::min(early_ms, late_ms) + kWakingMs;
}

bool Conditions::was_busy() const {
  return while_profiling.is_disturbing() || while_measuring.is_disturbing();
}

bool Conditions::has_drifted() const {
  return late_ms > 0 && differ_beyond_noise(early_ms, late_ms);
}

std::vector<std::string> Conditions::warnings() const {
  std::vector<std::string> sentences;
  if (while_profiling.is_disturbing()) {
    sentences.push_back(
        fmt::format("the machine was busy while the model was profiled ({}), so the costs and "
                    "predictions hold only under that load",
                    who_interfered(while_profiling)));
  }
  if (while_measuring.is_disturbing()) {
    const std::string effect = discarded_trials > 0
                                   ? counted(discarded_trials, "trial") + " had to be left out"
                                   : "the figures and the choice hold only under that load";
    sentences.push_back(
        fmt::format("the machine was busy while the plans were measured ({}), so {}",
                    who_interfered(while_measuring), effect));
  }
  if (has_drifted()) {
    sentences.push_back(
        fmt::format("the machine's speed drifted: the same frame took {:.3g} ms at the start and "
                    "{:.3g} ms at the end, so the predictions may be as far off",
                    early_ms, late_ms));
  }
  return sentences;
}

Interference MachineWatch::during(const std::function<void()>& work) const {
  const CpuReading before = read_();
  work();
  return interference_between(before, read_());
}

// It keeps the CPUs busy while it looks, since a host or a cgroup takes nothing from an idle one.
bool MachineWatch::wait_for_quiet(const std::vector<int>& cpus, const Deadline& deadline) const {
  constexpr double kLookMs = 250;
  const auto keep_busy = [&] {
    const Deadline end = Deadline::in_ms(kLookMs);
    const auto spin = [&] {
      while (!end.passed()) {
      }
    };
    std::vector<std::future<void>> spinners;
    spinners.reserve(cpus.size());
    for (const int cpu : cpus)
      spinners.push_back(std::async(std::launch::async, run_pinned, cpu, spin));
  };
  while (during(keep_busy).is_disturbing()) {
    if (deadline.remaining_ms() < kLookMs) return false;
  }
  return true;
}

}  // namespace parapipe
