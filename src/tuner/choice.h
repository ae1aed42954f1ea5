// The last step of tuning: choosing the plans to offer from their measured figures instead of their
// predicted ones.
#pragma once

#include <vector>

#include "planner/options.h"
#include "report/findings.h"

namespace parapipe {

/// Replaces the predicted Pareto front in `findings` with the front of the `measured` plans that
/// fit the mode and the limits in `options`. If none meets the limits, the one that comes closest
/// becomes `findings.nearest`. All remaining entries go to `findings.others`.
///
/// The best of many noisy measurements is usually a lucky one. So the baseline with a replica on
/// each processor stays the plan for throughput, unless another beats it by more than the spread.
/// Throws RunError if no measured plan fits the mode.
void choose_by_measurement(std::vector<Entry> measured, const SearchOptions& options,
                           Findings& findings);

}  // namespace parapipe
