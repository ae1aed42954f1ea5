// What a runner has done since it was loaded. docs/workloads.md defines each figure.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace parapipe {

/// One runner's use of one unit.
struct UnitStats {
  std::string name;
  /// The time for which its tasks have held the unit.
  double busy_s = 0;
  /// The same as a fraction of the last five to ten seconds.
  double load = 0;
  /// The fraction by which those recent tasks took longer than the plan says. It is absent if there
  /// were none, or if the plan gives no times.
  std::optional<double> drift;
};

struct Stats {
  /// The name of a deployment's stream, or else of the model's file.
  std::string stream;
  /// The plan that the latest frame was given, and how often that has changed.
  std::string plan;
  uint64_t plan_switches = 0;

  /// The frames that were handed in, and those that have given outputs, failed or been dropped.
  uint64_t submitted = 0;
  uint64_t frames = 0;
  uint64_t failed = 0;
  uint64_t dropped = 0;
  /// How many of `frames` were later than the stream's deadline.
  uint64_t missed_deadlines = 0;

  /// The time from handing a frame in until its result is ready, over the latest 1,024 of `frames`.
  /// They are absent before the first.
  std::optional<double> p50_ms;
  std::optional<double> p95_ms;
  std::optional<double> p99_ms;
  /// The same time, added up over all of `frames`.
  double total_latency_ms = 0;

  std::vector<UnitStats> units;
  /// As in UnitStats, over all units.
  std::optional<double> drift;
};

/// The figures in Prometheus's text format, with a label for each stream. No two may have the same
/// name.
std::string prometheus_text(const std::vector<Stats>& streams);

}  // namespace parapipe
