// The paper's two mappers: the program of ilp.h, solved for one subgraph after another. Each of
// these functions appends to `solves` a record of every call of the solver.
#pragma once

#include <vector>

#include "planner/context.h"
#include "planner/mappers/ilp.h"

namespace parapipe {

/// Places single operators, starting from `schedule`, which never gets worse. A small graph is
/// solved whole, and a large subgraph in overlapping segments.
void improve_by_fine_ilp(const CostTable& table, Schedule& schedule, const SearchContext& context,
                         std::vector<Solve>& solves);

/// Places whole branches, starting from the best heuristic placement of them.
Schedule coarse_ilp(const CostTable& table, const SearchContext& context,
                    std::vector<Solve>& solves);

/// For each subgraph: the fine program if it has few operators, the coarse one if it has few
/// branches, and otherwise neither. The schedule never gets worse.
void improve_by_either_ilp(const CostTable& table, Schedule& schedule, const SearchContext& context,
                           std::vector<Solve>& solves);

}  // namespace parapipe
