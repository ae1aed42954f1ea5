#pragma once

#include <optional>
#include <vector>

#include "formats/plan_scope.h"

namespace parapipe {

/// Operators run in one call on one processor. Indices refer to a PlanScope.
struct Task {
  int processor = 0;
  std::vector<int> operators;
  int stage = 0;

  bool operator==(const Task&) const = default;
};

/// One copy of the model. Tasks are listed stage after stage, every input made before its use.
struct Lane {
  int frames_in_flight = 1;
  std::vector<Task> tasks;
  /// If there are any, the tasks' numbers are as in parts.h.
  std::vector<Split> splits;

  int stage_count() const { return tasks.empty() ? 0 : tasks.back().stage + 1; }
  bool operator==(const Lane&) const = default;
};

/// A plan's steady state with frames always waiting.
struct Prediction {
  /// From admission to delivery, for the slowest frame.
  double latency_ms = 0;
  /// Of a frame alone.
  double unloaded_latency_ms = 0;
  double fps = 0;
  /// For each frame, idle power included.
  std::optional<double> energy_mj;

  double power_w() const { return energy_mj.value_or(0) * fps / 1000; }
};

/// The same steady state, as timed over several turns.
struct Measurement {
  double p50_ms = 0;
  double p99_ms = 0;
  /// The median of the slowest lane's frames: what Prediction::latency_ms predicts.
  double latency_ms = 0;
  /// The median over the turns.
  double fps = 0;
  /// The interquartile range of the turns' frame rates, as a fraction of their median.
  double spread = 0;
  int frames = 0;
};

struct Plan {
  std::vector<Lane> lanes;
  Prediction predicted;
};

/// The lane that runs every operator in one task.
Lane uncut_lane(const Dag& dag, int processor);

/// For each operator, the index of its task.
std::vector<int> task_of_each_operator(const std::vector<Task>& tasks, int operator_count);

/// Which tasks feed which.
Dag task_graph(const std::vector<Task>& tasks, const Dag& operators);

UnitSet units_of(const Lane& lane, const PlanScope& scope);

/// The processors that the tasks use, in order of first use.
std::vector<int> processors_of(const std::vector<Task>& tasks);

/// A few words on the plan's shape, such as "gpu > big+little, 14 tasks, 2 in flight".
std::string describe(const Plan& plan, const PlanScope& scope);

}  // namespace parapipe
