// What every mapper returns, and the operations on it that they share.
#pragma once

#include <vector>

#include "formats/cost_table.h"
#include "formats/plan.h"
#include "schedule/cost_model.h"

namespace parapipe {

/// The tasks of one stage. Each is listed after the tasks that it reads, and tasks that share a
/// unit run in listed order.
using Schedule = std::vector<Task>;

/// What mappers minimise: the latency of one frame, plus its energy above idle at a price of
/// `ms_per_mj`.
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
