// What a caller asks of the search.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "base/clock.h"
#include "base/progress.h"
#include "planner/mappers/mapper.h"
#include "planner/settings.h"

namespace parapipe {

/// Which shapes of plan the search may use. All but `auto` are the paper's, and have one lane whose
/// stages share no unit.
enum class Mode { kAuto, kPipeOnly, kParaOnly, kHybridLatency, kHybridThroughput };
inline constexpr auto kModeNames =
    std::to_array<std::string_view>({"auto", "pipe-only", "para-only", "hybrid-l", "hybrid-t"});

inline bool is_hybrid_mode(Mode mode) {
  return mode == Mode::kHybridLatency || mode == Mode::kHybridThroughput;
}

/// What a plan must meet to be on the front.
struct Limits {
  double min_fps = 0;
  double max_latency_ms = kInfinity;
  double max_power_w = kInfinity;
  /// The CPU time a second, at `min_fps` if that is given.
  double max_cpu_cores = kInfinity;

  bool any() const { return min_fps > 0 || max_latency_ms < kInfinity || may_leave_units_idle(); }
  /// Whether a plan may be too costly for using all that the chip has.
  bool may_leave_units_idle() const { return max_power_w < kInfinity || max_cpu_cores < kInfinity; }
  /// The fractions by which the limits are missed, added up; 0 if all are met.
  double excess(const Prediction& figures) const;
  /// The limits that are missed, in words.
  std::string misses(const Prediction& figures) const;
};

struct SearchOptions {
  Mode mode = Mode::kAuto;
  Mapper mapper = Mapper::kAuto;
  Limits limits;
  /// The search returns by then, even if it has work left. It then says that it was cut short.
  Deadline deadline;
  Progress progress;
  /// Starts the search's random numbers.
  unsigned seed = 0;
  /// The time that the user allowed, which sets how much work the search does. It is given apart
  /// from the deadline because the time left until that differs from run to run. Without it, each
  /// step goes on until it gains nothing more, or until the deadline.
  double time_limit_s = kInfinity;
  /// The work of reading the table, if that counts towards the time limit.
  double reading_ms = 0;
  SearchSettings settings;
};

/// For a program's call. The time limit counts from now. Throws InputError for a bad name or
/// number.
SearchOptions search_options(const std::string& mode, const std::string& mapper,
                             double time_limit_s, std::optional<double> min_fps,
                             std::optional<double> max_latency_ms,
                             std::optional<double> max_power_w);

}  // namespace parapipe
