// Searches one cost table in each of the paper's modes and with each mapper, for `compare`.
#pragma once

#include <string>
#include <vector>

#include "tuner/result.h"

namespace parapipe {

/// One end of the front that one search has found.
struct ComparedPlan {
  std::string mode;
  /// Empty in a mode that has nothing for a mapper to do.
  std::string mapper;
  /// "latency" or "throughput", whichever the mode is for.
  std::string aim;
  /// Absent if the search found no plan, and `problem` then says why.
  std::optional<ScoredPlan> best;
  std::string problem;
  double search_s = 0;
  bool was_cut_short = false;
};

/// A mode or a mapper in `options` that is not `auto` is the only one tried. Each search gets an
/// equal share of the time limit.
std::vector<ComparedPlan> compare_searches(const CostTable& table, const SearchOptions& options);

}  // namespace parapipe
