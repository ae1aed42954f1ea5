// The planner's entry point: a cost table in, the best plans out. README.md is a guide to the rest.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "planner/mappers/bounds.h"
#include "planner/options.h"

namespace parapipe {

struct SearchResult {
  /// The Pareto front within the limits, by rising latency. Every plan has passed the validator.
  std::vector<Plan> front;
  /// If the front is empty: the plan that misses the limits by least.
  std::optional<Plan> nearest;
  Bounds bounds;
  /// A record of each integer program that was solved.
  std::vector<Solve> solves;
  /// What the user should know of how the request was read.
  std::vector<std::string> notes;
  /// Whether the clock ended the search before it had done its work, so that another run with the
  /// same table and seed may give other plans.
  bool was_cut_short = false;
};

/// The same table and options give the same plans, unless the result says that it was cut short.
/// Throws RunError if the mode allows no plan at all, and InputError if a limit needs energies that
/// the table lacks.
SearchResult search(const CostTable& table, const SearchOptions& options);

}  // namespace parapipe
