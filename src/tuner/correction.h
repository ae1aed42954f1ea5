// Feeding real runs back into a cost table.
#pragma once

#include <vector>

#include "planner/timed_lane.h"
#include "runtime/pipeline.h"

namespace parapipe {

/// When each task runs within a frame: the mean over all but the slowest third of the frames.
/// `runs` holds whole frames of this lane, one after another.
TimedLane with_measured_times(Lane lane, const std::vector<TaskRun>& runs);

/// Rescales each processor's times by how long its tasks really took, and moves each task's own
/// operators part of the way further.
void correct_by_runs(CostTable& table, const std::vector<TimedLane>& lanes);

/// The table with every single unit but the fastest a little slower. A plan made from it leaves the
/// helpers some slack, which pays where their times scatter: the fastest never waits for them.
CostTable with_cautious_helpers(CostTable table);

}  // namespace parapipe
