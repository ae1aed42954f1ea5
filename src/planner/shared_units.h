// Lanes in which a unit serves several stages. A stage with its own units leaves them idle wherever
// its operators wait for each other. Here, the operators of another frame fill those gaps.
#pragma once

#include <vector>

#include "planner/context.h"
#include "planner/staging.h"

namespace parapipe {

/// Cuts the graph into `stages` segments of equal time, each of which may use the whole chip. In
/// the steady state they run side by side, each on another frame. So they are mapped together, as
/// one graph without the edges between them.
Lane overlapped_lane(const CostTable& table, Stager& stager, int stages,
                     const SearchContext& context);

/// Shares the work evenly among the units, whatever the order of the operators, and makes each task
/// a stage. With enough frames in flight the busiest unit then sets the frame rate, and transfers
/// do not matter. `ms_per_mj` prices energy against the period.
std::vector<Task> balanced_tasks(const CostTable& table, double ms_per_mj,
                                 const SearchContext& context);

}  // namespace parapipe
