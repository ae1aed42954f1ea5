// The end of the search: from the pool's sketches to a front of validated plans.
//
// Each plan of the front is validated, simulated in full, analysed and written, and a plan with
// replicas lists every operator once for each of them. For a large table that takes longer than
// the search, so the front holds only as many plans as there is time to finish.
#pragma once

#include <optional>
#include <vector>

#include "planner/lane_pool.h"
#include "planner/options.h"

namespace parapipe {

/// How long before the options' deadline the search must stop, to leave time for its front.
double finishing_reserve_ms(const CostTable& table, const SearchOptions& options);

struct FinishedFront {
  /// The Pareto front of the plans that meet the limits, by rising latency.
  std::vector<Plan> plans;
  /// If there are none: the plan that misses the limits by least.
  std::optional<Plan> nearest;
  /// How many plans of the front there was no time to finish. Its ends are always finished.
  int left_out = 0;
};

/// There must be at least one sketch. `context` is told if the clock changes the result.
FinishedFront finish_front(const CostTable& table, std::vector<PlanSketch> sketches,
                           const SearchOptions& options, const SearchContext& context);

}  // namespace parapipe
