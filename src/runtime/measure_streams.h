// Measures a deployment, with each stream's frames coming at its rate.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/deployed_streams.h"

namespace parapipe {

struct StreamMeasurement {
  /// The frames that were handed in, those that came too late, and those that were dropped.
  int64_t frames = 0;
  int64_t missed_deadlines = 0;
  int64_t dropped = 0;
  /// Results a second.
  double fps = 0;
  /// Over the frames that were not dropped, from when each was due.
  double p50_ms = 0;
  double p95_ms = 0;
  double p99_ms = 0;
  double worst_ms = 0;

  /// By the processor of its plan: how long its tasks took, and how long the plan says.
  std::vector<double> observed_ms;
  std::vector<double> expected_ms;
  /// As in Stats.
  std::optional<double> drift;

  double on_time() const {
    return frames == 0
               ? 1
               : 1 - static_cast<double>(missed_deadlines + dropped) / static_cast<double>(frames);
  }
};

struct DeploymentMeasurement {
  std::vector<StreamMeasurement> streams;
  std::vector<std::string> unit_names;
  /// By unit, the fraction of the time for which a task held it.
  std::vector<double> loads;
  /// The process's CPU time a second.
  double cpu_cores = 0;
  double seconds = 0;
  /// By stream, the runs of its tasks, as many as were asked for.
  std::vector<std::vector<TaskRun>> runs;
  bool has_all_runs = true;
};

struct StreamsTrial {
  double ms = 0;
  size_t most_runs = 0;
};

/// Runs a few of each stream's frames, one stream after another. Throws RunError if one fails.
void warm_up(const Workload& streams, const Pipelines& pipelines,
             const std::vector<std::vector<Frame>>& frames);

/// Feeds each stream its `frames` over and over. A follower's come with its leader's results, and a
/// stream with no rate always has one in each lane. Throws RunError if a frame fails.
DeploymentMeasurement measure_streams(const Workload& streams, const std::vector<BoundPlan>& plans,
                                      const Pipelines& pipelines,
                                      const std::vector<std::vector<Frame>>& frames,
                                      StreamsTrial trial);

}  // namespace parapipe
