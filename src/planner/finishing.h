// The end of the search: from the pool's sketches to a front of validated plans.
//
// Each plan of the front is validated, simulated in full, analysed and written, and a plan with
// replicas lists every operator once for each of them. For a large table that takes longer than
// the search, so the front holds only as many plans as there is time to finish.
#pragma once

#include <vector>

#include "planner/lane_pool.h"
#include "planner/search.h"

namespace parapipe {

/// The budget for a whole search, which ends early enough to leave time for its front.
SearchContext context_for(const CostTable& table, const SearchOptions& options);

/// The sketch as a validated plan, with the figures of a full simulation.
Plan finished_plan(const CostTable& table, const PlanSketch& sketch, const Limits& limits);

/// Gives `found` its front or else its nearest plan, and notes on what the time limit has cost.
/// There must be at least one sketch.
void finish_search(const CostTable& table, std::vector<PlanSketch> sketches,
                   const SearchOptions& options, const SearchContext& context, SearchResult& found);

}  // namespace parapipe
