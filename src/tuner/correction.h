// Corrects a cost table by what `tune` itself has measured, with the fit that `calibrate` uses.
#pragma once

#include <vector>

#include "base/clock.h"
#include "planner/timed_lane.h"
#include "tuner/result.h"

namespace parapipe {

/// The lanes must run one frame at a time, and have been timed at one speed of the machine.
CostTable corrected_by_lanes(const CostTable& table, const std::vector<TimedLane>& lanes,
                             const Deadline& deadline);

/// By the plans among these that have been measured. One with few trials counts for less. The table
/// must be as profiling made it.
CostTable corrected_by_plans(const CostTable& table, const std::vector<ScoredPlan>& plans,
                             const Deadline& deadline);

}  // namespace parapipe
