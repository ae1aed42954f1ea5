#pragma once

#include "base/clock.h"
#include "planner/timed_lane.h"

namespace parapipe {

/// The lane with stretches of it replaced by bands (bands.h), wherever those are predicted to take
/// less than `eagerness` times as long. `timed` has one frame in flight and no splits.
Lane with_splits(const CostTable& table, const TimedLane& timed, double eagerness,
                 const Deadline& deadline);

}  // namespace parapipe
