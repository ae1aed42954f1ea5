// Looks for a quicker lane by feeding real runs back into planning.
//
// Times that were measured alone do not hold when all units are busy. The units share memory and
// clocks, and a tensor that was made on another core is not in the cache. So each round runs a few
// lanes in turn, corrects its copy of the cost table by the times of their tasks, takes each
// segment of the graph from the lane that was quickest there, and plans new lanes from the
// corrected table.
#pragma once

#include "planner/options.h"
#include "tuner/benchmark.h"

namespace parapipe {

/// Enters the lanes that it finds in the benchmark, and withdraws those that fall far behind. It
/// returns a note for each lane that had to be dropped.
std::vector<std::string> improve_latency(const Workbench& bench, Benchmark& benchmark,
                                         const CostTable& table, const Plan& predicted_best,
                                         const SearchOptions& options, const Deadline& deadline);

}  // namespace parapipe
