// A pipeline that keeps its frame rate when tasks take longer than predicted.
#pragma once

#include <optional>

#include "planner/options.h"
#include "tuner/result.h"

namespace parapipe {

/// Returns the table with every single-unit processor except the fastest made 25% slower. A plan
/// made from it gives those processors less work than they could do. That pays off when their times
/// vary, because the fastest processor then seldom waits for them. Beside an accelerator, all cores
/// and teams count as such helpers.
CostTable with_cautious_helpers(CostTable table);

/// A pipeline of cores and devices runs at the rate of its slowest stage. A device keeps its time,
/// while the cores lose speed to each other, to the drivers and to the application. This returns
/// a plan to measure beside `tight`, which has the highest predicted frame rate. It gives the cores
/// less work, and has frames in flight to spare. There is none if the table has no border or driver
/// costs, if `tight` is no pipeline, or if no such plan meets the limits.
std::optional<ScoredPlan> pipeline_with_slack(const CostTable& table, const Plan& tight,
                                              SearchOptions search);

}  // namespace parapipe
