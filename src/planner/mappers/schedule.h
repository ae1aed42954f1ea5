// What every mapper returns: the tasks of one stage, in an order in which they can run.
#pragma once

#include <vector>

#include "formats/cost_table.h"
#include "formats/plan.h"

namespace parapipe {

using Schedule = std::vector<Task>;

/// One frame alone through a schedule. It gives the simulator's result without its events.
struct Timing {
  Timing(const CostTable& table, const Schedule& schedule);

  Dag inputs;
  /// By task.
  std::vector<double> start_ms;
  std::vector<double> end_ms;
  /// By task: the longest path from its start to the end, through inputs and turns on units.
  std::vector<double> remaining_ms;
  double latency_ms = 0;
};

/// The latency, plus the energy above idle at a price of `ms_per_mj`.
double cost_ms(const CostTable& table, const Schedule& schedule, double ms_per_mj = 0);

/// The one of least latency; of equals, the first.
Schedule cheapest(const CostTable& table, std::vector<Schedule> schedules);

/// Lists the tasks by their start, and joins neighbours on a processor wherever that lengthens no
/// path. The latency never rises.
Schedule join_tasks(const CostTable& table, Schedule schedule);

/// A task for each operator, in the given order.
Schedule task_for_each(const std::vector<int>& order, const std::vector<int>& processor_of);

/// The reverse of project(): a schedule of the smaller table in terms of the larger.
Schedule expand(Schedule schedule, const std::vector<std::vector<int>>& groups,
                const std::vector<int>& processors);

}  // namespace parapipe
