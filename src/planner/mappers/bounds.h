#pragma once

#include "base/clock.h"
#include "formats/cost_table.h"

namespace parapipe {

/// What no plan of a table can beat, by its own costs.
struct Bounds {
  double latency_ms = 0;
  double period_ms = 0;
};

/// Both hold however early the deadline is; time only makes them tighter.
Bounds lower_bounds(const CostTable& table, const Deadline& deadline, bool with_splits = false);

}  // namespace parapipe
