// The simulator of workloads. It drives the Scheduler with the cost model's times, for streams
// whose frames come at their rates.
//
// Cameras are not in step, so what a frame meets depends on their phases. The simulation therefore
// runs many short episodes. In the first, all streams start at once. In the second, each starts
// just after those that are less urgent, and in the others they start at random.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "formats/cost_table.h"
#include "schedule/scheduler.h"
#include "schedule/simulate.h"

namespace parapipe {

/// A lane, with all that the simulation needs of it. The table must outlive it.
struct CostedLane {
  /// `unit_names` numbers the units of all the workload's tables, and gets any that it lacks.
  CostedLane(const CostTable& costs, Lane given, std::vector<std::string>& unit_names);

  struct TaskCosts {
    UnitSet units;
    std::vector<int> unit_list;
    double duration_ms = 0;
    int driver = kNone;
    double driver_ms = 0;
    double sensitivity = 0;
    double pressure = 0;
  };

  const CostTable* table;
  Lane lane;
  Dag task_graph;
  std::vector<TaskCosts> tasks;
  double all_tasks_ms = 0;

  /// All the units that it holds, and for how long one frame uses each unit, driving included.
  UnitSet units;
  std::vector<std::pair<int, double>> loads_ms;

  /// Its figures when it has the chip to itself.
  LaneScore alone;
  double unloaded_latency_ms = 0;
};

/// By stream, the lanes of its plan. One stream's lanes share no unit.
using Assignment = std::vector<std::vector<const CostedLane*>>;

int frames_in_flight(const std::vector<const CostedLane*>& lanes);

struct StreamForecast {
  /// Its own rate, or what the others leave if it has none.
  double fps = 0;
  /// Latencies count from when a frame is handed in.
  double median_ms = 0;
  double worst_ms = 0;
  /// As in Pace.
  double allowed_ms = kInfinity;
  /// The fraction of the time for which its lanes are full. Over 1, its queue grows without end.
  double occupancy = 0;
  /// Its shares of the whole forecast's.
  double cpu_cores = 0;
  double active_w = 0;
};

/// When one task of one stream's frame runs.
struct StreamTaskTime {
  int stream;
  int lane;
  TaskTime time;
};

struct Forecast {
  std::vector<StreamForecast> streams;
  /// By unit, the fraction of its time that the streams with a rate need. It may be over 1.
  std::vector<double> reserved_loads;
  /// The same with the streams that take what is left.
  std::vector<double> loads;
  double cpu_cores = 0;
  /// The power above idle. It is absent if any energy is unknown.
  std::optional<double> active_w;
  double idle_w = 0;

  /// The tasks of the first episode, if they were asked for.
  std::vector<StreamTaskTime> timeline;
  int64_t simulated_jobs = 0;

  double power_w() const { return idle_w + active_w.value_or(0); }
};

struct ForecastRequest {
  int unit_count = 0;
  /// Every task takes this many times as long as its table says.
  double slowdown = 1;
  bool with_timeline = false;
};

Forecast forecast(const Workload& streams, const Assignment& lanes, const ForecastRequest& request);

}  // namespace parapipe
