// The event simulator that scores every plan, ours and the baselines' alike.
#pragma once

#include <vector>

#include "formats/cost_table.h"
#include "formats/plan.h"

namespace parapipe {

/// One lane in its steady state, with frames always waiting.
struct LaneScore {
  /// Of the slowest frame.
  double latency_ms = 0;
  /// The mean time between frames.
  double period_ms = 0;
  /// For each frame, above idle. NaN if unknown.
  double active_mj = 0;
};

/// How long to simulate a lane whose behaviour does not repeat exactly.
enum class Effort { kQuick, kFull };

/// The lane must be valid for the table.
LaneScore score_lane(const CostTable& table, const Lane& lane, Effort effort = Effort::kFull);

/// The steady state of lanes that run side by side. Leaves unloaded_latency_ms at 0.
Prediction combine(const CostTable& table, const std::vector<LaneScore>& lanes);

/// The plan must be valid for the table.
Prediction predict(const CostTable& table, const Plan& plan);

// The rest know nothing of splits: for a lane that has some, pass the table with_parts().

/// The energy above idle of one frame through these tasks, transfers included. NaN if unknown.
double active_mj(const CostTable& table, const std::vector<Task>& tasks);

struct TaskTime {
  int64_t frame;
  int task;
  double start_ms;
  double end_ms;
};
/// The tasks that start while the lane's first frames leave, from an empty lane with frames
/// waiting.
std::vector<TaskTime> timeline(const CostTable& table, const Lane& lane, int frames);

double task_duration_ms(const CostTable& table, const Task& task);

/// For each unit, the time that it works on one frame of the lane.
std::vector<double> unit_loads_ms(const CostTable& table, const Lane& lane);

}  // namespace parapipe
