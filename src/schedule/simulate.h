// The event simulator. It scores every plan, ours and the baselines' alike. Costs come from
// cost_model.h, and the order in which tasks start from dispatcher.h.
#pragma once

#include <cstdint>
#include <vector>

#include "formats/cost_table.h"
#include "formats/plan.h"
#include "schedule/cost_model.h"

namespace parapipe {

/// One lane in its steady state, with frames always waiting.
struct LaneScore {
  /// The latency of the slowest frame.
  double latency_ms = 0;
  /// The mean time between frames.
  double period_ms = 0;
  /// The energy of one frame, above idle. NaN if unknown.
  double active_mj = 0;
  /// How many times a task was run to find this out. The search counts it as work.
  int64_t simulated_jobs = 0;
  /// Whether a full simulation gives these same figures.
  bool is_final = false;

  /// What one frame takes from one core that drives accelerators.
  struct DriverCore {
    double driving_ms = 0;
    double computing_ms = 0;
  };
  /// By unit. It is empty if no driver of the table has a cost.
  std::vector<DriverCore> cores;

  /// The mean time of each task, with what the lane's other tasks and drivers add to it.
  std::vector<double> task_ms;
  /// The lane's contention with other lanes, as if it were one processor that is always busy.
  double sensitivity = 0;
  double pressure = 0;

  /// As in Prediction.
  double cpu_ms = 0;
  int cores_used = 0;
};

/// How long to simulate a lane whose behaviour does not repeat exactly. The search compares its
/// many candidates quickly, and every figure that a user sees comes from a full simulation.
enum class Effort { kQuick, kFull };

/// The lane must be valid for the table. It may have splits.
LaneScore score_lane(const CostTable& table, const Lane& lane, Effort effort = Effort::kFull);

/// About the most tasks that a quick simulation of such a lane runs.
int64_t most_quick_jobs(int tasks, int frames_in_flight);

/// The steady state of lanes that run side by side. Leaves unloaded_latency_ms at 0.
Prediction combine(const CostTable& table, const std::vector<LaneScore>& lanes);

/// The mean time of each task of those lanes, lane after lane.
std::vector<double> task_times_ms(const std::vector<LaneScore>& lanes);

/// The plan must be valid for the table. It is predicted at its own clocks.
Prediction predict(const CostTable& table, const Plan& plan);
/// The same, for a caller that has the table at those clocks, and each lane's full score on it.
Prediction predict(const CostTable& table, const Plan& plan, const std::vector<LaneScore>& scores);

/// When one task of one frame runs.
struct TaskTime {
  int64_t frame;
  int task;
  double start_ms;
  double end_ms;
};

/// Starts with an empty lane and frames waiting, and lists the tasks that start until `frames`
/// frames have left. For a lane with splits, pass the table with_parts().
std::vector<TaskTime> timeline(const CostTable& table, const Lane& lane, int frames);

}  // namespace parapipe
