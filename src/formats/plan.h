// A plan in memory: which processor runs which operators, in what order, and how fast that is
// expected to be. Operators and processors are indices into a PlanScope. plan_file.h converts to
// and from the file, which uses names.
#pragma once

#include <optional>
#include <vector>

#include "formats/clock_domain.h"
#include "formats/plan_scope.h"

namespace parapipe {

/// A group of operators that run in one call on one processor.
struct Task {
  int processor = 0;
  std::vector<int> operators;
  int stage = 0;

  bool operator==(const Task&) const = default;
};

/// One complete copy of the model, cut into tasks. A frame passes through exactly one lane.
struct Lane {
  /// How many frames the lane may work on at the same time.
  int frames_in_flight = 1;
  /// The tasks, stage after stage. Each comes after all the tasks whose results it reads.
  std::vector<Task> tasks;
  /// The operators that this lane computes in parts. Tasks refer to a part by an index after those
  /// of the operators, as parts.h describes.
  std::vector<Split> splits;

  int stage_count() const { return tasks.empty() ? 0 : tasks.back().stage + 1; }
  bool operator==(const Lane&) const = default;
};

/// The predicted figures of a plan in its steady state, when new frames are always waiting.
struct Prediction {
  /// The time from when a lane takes a frame until its result is delivered, for the slowest frame.
  double latency_ms = 0;
  /// The latency of a frame that has the machine to itself.
  double unloaded_latency_ms = 0;
  double fps = 0;
  /// The energy for each frame, including idle power. It is absent if energies are unknown.
  std::optional<double> energy_mj;
  /// The power that the machine draws all the time, at the plan's clocks.
  double idle_w = 0;

  /// The energy for each frame if frames come at a steady rate, with the idle time between them.
  struct AtRate {
    double fps = 0;
    double energy_mj = 0;

    double power_w() const { return energy_mj * fps / 1000; }
  };
  /// It is present only if the user has named a rate, and energies are known.
  std::optional<AtRate> at_rate;

  /// The mean time of each task, lane after lane. Only a full prediction has it.
  std::vector<double> task_ms;

  /// The CPU time of a frame, spinning included, and the number of cores that it is spread over.
  double cpu_ms = 0;
  int cores = 0;

  double power_w() const { return energy_mj.value_or(0) * fps / 1000; }
  /// The CPU time a second when `rate_fps` frames come in it. With 0, frames are always waiting.
  double cpu_cores(double rate_fps = 0) const {
    return std::min<double>(cores, cpu_ms * (rate_fps > 0 ? std::min(rate_fps, fps) : fps) / 1000);
  }
};

/// The figures of a plan in the same steady state, as measured over several trials.
struct Measurement {
  /// The median and the 99th percentile of the latency, over all frames.
  double p50_ms = 0;
  double p99_ms = 0;
  /// The median latency in the slowest lane. This is the figure to compare with
  /// Prediction::latency_ms.
  double latency_ms = 0;
  /// The median of the trials' frame rates.
  double fps = 0;
  /// The interquartile range of the trials' frame rates, as a fraction of their median.
  double spread = 0;
  /// The numbers of frames that were timed, and of the trials that they belong to.
  int frames = 0;
  int trials = 0;
  /// The largest error of its outputs, as a fraction of the largest element, if they were checked.
  std::optional<double> error;

  /// With fewer frames, none lies above the 99th percentile. With fewer trials, none lies in each
  /// quarter.
  static constexpr int kFramesForP99 = 100;
  static constexpr int kTrialsForSpread = 4;

  /// Whether there were enough samples for `p99_ms` and `spread` to mean what they say.
  bool has_p99() const { return frames >= kFramesForP99; }
  bool has_spread() const { return trials >= kTrialsForSpread; }
};

/// A way to run a model. If it has several lanes, they are replicas that share no unit.
struct Plan {
  std::vector<Lane> lanes;
  Prediction predicted;
  Clocks clocks;
};

/// What a plan's file leads a runner to expect. It is scaled to what was measured, if anything was.
struct Expectation {
  /// Of a frame that has the machine to itself.
  double latency_ms = 0;
  double fps = 0;
  /// The time of each task, lane after lane. It is empty if the file does not give these figures.
  std::vector<double> task_ms;
};

/// The position of a lane's first task, in a list of the plan's tasks lane after lane.
int first_task_of_lane(const Plan& plan, int lane);

/// The frames in flight of all the plan's lanes together.
int frames_in_flight(const Plan& plan);

/// Returns the lane that runs every operator in one task on `processor`.
Lane uncut_lane(const Dag& dag, int processor);

/// Returns the index of each operator's task, or kNone for an operator that is in no task.
std::vector<int> task_of_each_operator(const std::vector<Task>& tasks, int operator_count);

/// Returns the graph whose nodes are the tasks. It has an edge for each edge between operators of
/// different tasks.
Dag task_graph(const std::vector<Task>& tasks, const Dag& operators);

/// Returns all the units that the lane's tasks use.
UnitSet units_of(const Lane& lane, const PlanScope& scope);

/// Returns the processors that the tasks use, in order of first use.
std::vector<int> processors_of(const std::vector<Task>& tasks);

/// Summarises the plan's shape for the user, as in "gpu > big+little, 14 tasks, 2 in flight".
std::string describe(const Plan& plan, const PlanScope& scope);

}  // namespace parapipe
