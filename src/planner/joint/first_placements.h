// Where annealing starts. Streams that all use teams and streams that all use single cores can each
// fit well, while every mixture of the two is worse. No small moves lead from one to the other, so
// there is a start for each.
#pragma once

#include <vector>

#include "planner/joint/placement.h"

namespace parapipe {

/// Each stream on its quickest lane, then on the lane that evens out the loads best, and then with
/// replicas beside that lane. `usable` has each stream's lanes in its stock, the quickest first.
std::vector<Placement> first_placements(const Workload& streams,
                                        const std::vector<LaneStock*>& stocks,
                                        const std::vector<std::vector<int>>& usable,
                                        int unit_count);

}  // namespace parapipe
