// Scheduling one window by integer programming. ilp.cpp describes the program.
#pragma once

#include <string>

#include "planner/context.h"
#include "planner/mappers/window.h"

namespace parapipe {

/// One call of the solver. Times are those of the longest path through its window.
struct Solve {
  /// "fine" if the things placed were operators, "coarse" if they were branches.
  std::string formulation;
  /// How many of those there were, and the size of the program.
  int placed = 0;
  int variables = 0;
  int constraints = 0;
  /// Why the solver stopped, in its own words.
  std::string status;
  /// The schedule that it started from, the one that it gave, and what none can beat.
  double start_ms = 0;
  double result_ms = 0;
  double bound_ms = 0;
  /// By the clock, and only for the record.
  double seconds = 0;
  /// Whether the bound holds for every way of joining the things placed into tasks.
  bool is_exact = false;
};

/// Schedules the window's operators by integer programming, starting from its current schedule,
/// and never returns a worse one. Fills in `solve`, except for its formulation.
Schedule solve_window(const Window& window, const SearchContext& context, Solve& solve);

}  // namespace parapipe
