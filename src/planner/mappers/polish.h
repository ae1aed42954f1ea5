// Annealing for a whole schedule, which is too long to anneal at once.
#pragma once

#include "planner/context.h"
#include "planner/mappers/schedule.h"

namespace parapipe {

/// Sweeps over the schedule and anneals one segment after another. It sweeps again and again, until
/// many sweeps bring nothing or the budget ends. The schedule never gets worse by cost_ms().
/// Returns whether it settled, that is, ended because the sweeps brought nothing.
bool polish(const CostTable& table, Schedule& schedule, double ms_per_mj,
            const SearchContext& context);

}  // namespace parapipe
