#pragma once

#include <string>

#include "base/clock.h"
#include "planner/mappers/window.h"

namespace parapipe {

/// One call of the solver. Times are those of the longest path through its window.
struct Solve {
  /// "fine" if the things placed were operators, "coarse" if they were branches.
  std::string formulation;
  int placed = 0;
  int variables = 0;
  int constraints = 0;
  std::string status;
  double start_ms = 0;
  double result_ms = 0;
  double bound_ms = 0;
  double seconds = 0;
  /// Whether the bound holds for every way of joining the things placed into tasks.
  bool is_exact = false;
};

/// Schedules the window's operators by integer programming, starting from its current schedule,
/// and never returns a worse one. Fills in `solve`, except for its formulation.
Schedule solve_window(const Window& window, const Deadline& deadline, Solve& solve);

}  // namespace parapipe
