// Mapping whole branches in place of single operators, as the coarse ILP and DUET do.
#pragma once

#include <functional>
#include <vector>

#include "planner/mappers/schedule.h"

namespace parapipe {

/// Every branch of every subgraph, in dependency order. A branch that no one processor can run is
/// cut as few times as possible.
std::vector<std::vector<int>> branches_of(const CostTable& table);

/// Has `map` schedule a table in which each branch is one operator.
Schedule map_branches(const CostTable& table, const std::function<Schedule(const CostTable&)>& map);

}  // namespace parapipe
