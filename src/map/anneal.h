#pragma once

#include <random>

#include "map/window.h"
#include "support/clock.h"

namespace parapipe {

struct Annealing {
  long long moves;
  /// The price of energy, as in cost_ms().
  double ms_per_mj = 0;
  Deadline deadline;
};

/// Simulated annealing over which processor runs each operator of the window, and in what order.
Schedule anneal(const Window& window, const Annealing& settings, std::mt19937& random);

}  // namespace parapipe
