// Simulated annealing over which processor runs each operator of a window, and in what order.
#pragma once

#include <cstdint>

#include "planner/context.h"
#include "planner/mappers/window.h"

namespace parapipe {

/// One run of the annealer. AnnealingSettings gives the reasons for the values that callers choose.
struct AnnealingRun {
  int64_t moves;
  /// The first temperature, as a fraction of a typical operator's time.
  double heat;
  /// The weight of the operators' mean end time in the cost that guides the moves.
  double compactness;
  /// The price of energy, as in cost_ms().
  double ms_per_mj = 0;
};

/// The best schedule of the window that the run comes across. It needs at least two processors.
Schedule anneal(const Window& window, const AnnealingRun& run, const SearchContext& context);

}  // namespace parapipe
