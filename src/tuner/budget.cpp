#include "tuner/budget.h"

#include <charconv>
#include <set>

#include "base/environment.h"

namespace parapipe {
namespace {

constexpr double kShortStepMs = 250;

/// The time of one frame on the slowest core.
double slowest_frame_ms(const Footprint& footprint, const Machine& machine) {
  double least_speed = 1;
  for (const auto& [cpu, speed] : machine.speeds) least_speed = std::min(least_speed, speed);
  return footprint.core_frame_ms / least_speed;
}

}  // namespace

bool can_afford(double step_ms, const Deadline& deadline) {
  return !interrupt_requested() && (step_ms < kShortStepMs || step_ms < deadline.remaining_ms());
}

// The model is loaded to find its tensors' sizes, twice to lower it, to run it, and to profile it.
// Each kind of core runs it twice, and the profiler twice more.
double least_profiling_ms(const Footprint& footprint, const Machine& machine) {
  constexpr double kLoads = 4.5;
  constexpr double kOverheadsMs = 500;
  constexpr double kOverheadsOfEachKindMs = 150;

  std::set<int> core_kinds = {0};
  for (const auto& [cpu, kind] : machine.core_kinds) core_kinds.insert(kind);
  std::set<int> processor_kinds(machine.twin.begin(), machine.twin.end());
  std::erase_if(processor_kinds, [&](int p) { return machine.is_extra(p); });

  const double frames_ms = 4 * footprint.core_frame_ms +
                           2 * (isize(core_kinds) - 1) * slowest_frame_ms(footprint, machine);
  return kLoads * footprint.load_ms + frames_ms + kOverheadsMs +
         kOverheadsOfEachKindMs * isize(processor_kinds);
}

// The engine's defaults run two frames for the expected outputs and two for a trial. The single
// core and the replicas each run two to be checked and one for a trial, and may have to be loaded.
double least_benchmark_ms(const Footprint& footprint, const Machine& machine) {
  return footprint.load_ms + 4 * footprint.frame_ms + 3 * footprint.core_frame_ms +
         3 * slowest_frame_ms(footprint, machine);
}

double writing_ms(const Footprint& footprint) { return 0.5 * footprint.load_ms; }

std::optional<double> chosen_memory_limit_mb() {
  const std::string text = environment_variable("PARAPIPE_TUNE_MB");
  if (text.empty()) return std::nullopt;

  uint32_t limit_mb = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), limit_mb);
  if (error != std::errc() || *end != '\0') {
    refuse("PARAPIPE_TUNE_MB must be a whole number of megabytes, like 2000, and is '{}'", text);
  }
  return limit_mb;
}

double usual_memory_limit_mb(const Footprint& footprint, double before_mb, int further_engines) {
  // This is a little under three, since the estimates of what a step will add are rough.
  constexpr double kTimesPlainPeak = 2.8;

  // A small model's plans should not have to take turns to save a few megabytes.
  constexpr double kAlwaysAllowedMb = 150;

  const double application_mb = std::max(0.0, before_mb - Footprint().plain_peak_mb());
  const double for_one_engine_mb = std::max(kAlwaysAllowedMb, footprint.plain_peak_mb());
  return application_mb + std::max(kAlwaysAllowedMb, kTimesPlainPeak * footprint.plain_peak_mb()) +
         further_engines * for_one_engine_mb;
}

void require_memory(const std::string& model_name, double more_mb, const MemoryReading& memory,
                    std::optional<double> chosen_limit_mb) {
  const double needed_mb = memory.resident_mb + more_mb;
  if (more_mb > memory.available_mb) {
    fail(
        "{}: measuring it needs at least {:.0f} MB of memory, and the machine or its cgroup leaves "
        "this process {:.0f} MB; free some memory or raise the limit, or plan from `parapipe "
        "profile --modelled`",
        model_name, needed_mb, memory.resident_mb + memory.available_mb);
  }
  if (chosen_limit_mb && needed_mb > *chosen_limit_mb) {
    fail("{}: measuring it needs at least {:.0f} MB of memory, and PARAPIPE_TUNE_MB allows {:.0f}",
         model_name, needed_mb, *chosen_limit_mb);
  }
}

}  // namespace parapipe
