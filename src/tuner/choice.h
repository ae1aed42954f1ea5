// The last step of tuning: choosing the plans to offer from their measured figures instead of their
// predicted ones.
#pragma once

#include <vector>

#include "planner/options.h"
#include "tuner/result.h"

namespace parapipe {

/// Replaces the predicted Pareto front in `result` with the front of the `measured` plans that
/// fit the mode and the limits in `options`. If none meets the limits, the one that comes closest
/// becomes `result.nearest`. All remaining entries go to `result.others`.
///
/// The best of many noisy measurements is usually a lucky one. So the baseline with a replica on
/// each processor stays the plan for throughput, unless another beats it by more than the spread.
/// Throws RunError if no measured plan fits the mode.
void choose_by_measurement(std::vector<ScoredPlan> measured, const SearchOptions& options,
                           TuneResult& result);

}  // namespace parapipe
