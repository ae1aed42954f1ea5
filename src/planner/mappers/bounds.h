// Lower bounds, which tell the user how far a plan can be from the best.
#pragma once

#include "formats/cost_table.h"
#include "planner/context.h"

namespace parapipe {

/// What no plan of a table can beat, by its own costs.
struct Bounds {
  double latency_ms = 0;
  double period_ms = 0;
};

/// Both bounds hold however small the budget is; more work only makes them tighter. With
/// `with_splits` they also hold for plans that split operators, and that on the latency is weaker.
Bounds lower_bounds(const CostTable& table, const SearchContext& context, bool with_splits = false);

}  // namespace parapipe
