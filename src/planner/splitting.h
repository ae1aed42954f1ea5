// Chooses which operators of a lane to split.
#pragma once

#include "planner/context.h"
#include "planner/timed_lane.h"

namespace parapipe {

/// The lane with segments of it replaced by split chains (split_chains.h), wherever those are
/// predicted to take less than `eagerness` times as long. Parts go only to processors that take
/// them, and any processor may read their results. `timed` has one frame in flight and no splits.
Lane with_splits(const CostTable& table, const TimedLane& timed, double eagerness,
                 const SearchContext& context);

}  // namespace parapipe
