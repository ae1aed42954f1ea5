// The closed loop of `tune`. Times measured alone do not hold when all units are busy: they share
// memory and clocks, and a tensor made on another core is not in the cache. So lanes that use a
// team, branches and splits are run in turn; the cost table is corrected by their tasks' real
// times; each stretch of the graph is taken from the lane that was quickest there; and new lanes
// are planned.
#pragma once

#include "planner/mappers/mapper.h"
#include "tuner/benchmark.h"

namespace parapipe {

/// Enters the lanes that it finds in the benchmark, and withdraws those that fall far behind.
/// Returns what went wrong with any of them, and leaves `table` corrected.
std::vector<std::string> improve_latency(Benchmark& benchmark, CostTable& table,
                                         const Plan& predicted_best, Mapper mapper,
                                         const Deadline& deadline, const Progress& progress);

}  // namespace parapipe
