#pragma once

#include <random>

#include "base/clock.h"
#include "planner/mappers/window.h"

namespace parapipe {

struct Annealing {
  long long moves;
  /// The first temperature, as a fraction of a typical operator's time.
  double heat;
  /// The weight of the operators' mean finishing time. Most moves leave the longest path as it is,
  /// and this gives them a slope towards schedules with room to spare.
  double compactness;
  /// The price of energy, as in cost_ms().
  double ms_per_mj = 0;
  Deadline deadline;
};

/// Simulated annealing over which processor runs each operator of the window, and in what order.
Schedule anneal(const Window& window, const Annealing& settings, std::mt19937& random);

}  // namespace parapipe
