// Times measured alone do not hold when all units are busy: they share memory and clocks, and a
// tensor made on another core is not in the cache. These feed real runs back into a cost table.
#pragma once

#include <vector>

#include "plan/cost_table.h"
#include "runtime/pipeline.h"

namespace parapipe {

/// Rescales each processor's times by how long its tasks really took in `runs` of `plan`, and moves
/// each task's own operators part of the way further.
void correct_by_runs(CostTable& table, const Plan& plan, const std::vector<TaskRun>& runs);

/// The table with every single unit but the fastest a little slower. A plan made from it leaves the
/// helpers some slack, which pays where their times scatter: the fastest never waits for them.
CostTable with_cautious_helpers(CostTable table);

}  // namespace parapipe
