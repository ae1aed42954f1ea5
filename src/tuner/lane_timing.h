// When the tasks of some lanes start and end, measured so that the lanes can be compared.
#pragma once

#include <vector>

#include "planner/timed_lane.h"
#include "tuner/workbench.h"

namespace parapipe {

/// Returns the lane with the measured start and end of each task, counted from the start of a
/// frame. The times are means over the frames, without the slowest third. `runs` must hold complete
/// frames of this lane, one frame after another.
TimedLane with_measured_times(Lane lane, const std::vector<TaskRun>& runs);

/// Runs the lanes in turn. Each must take one frame at a time. If they do not fit in memory
/// together, they run in heats. The lane of the fewest tasks is in every heat, and its speed there
/// scales the others' times. The results are in the order of the lanes.
std::vector<TimedLane> time_lanes(const Workbench& bench, const CostTable& table,
                                  const std::vector<Lane>& lanes, const Deadline& deadline);

/// How long that takes at the least.
double ms_to_time(const Workbench& bench, const CostTable& table, const std::vector<Lane>& lanes);

}  // namespace parapipe
