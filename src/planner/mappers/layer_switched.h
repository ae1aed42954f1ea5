#pragma once

#include "planner/mappers/schedule.h"

namespace parapipe {

/// One processor at a time, each subgraph where it is fastest once transfers are counted: a
/// shortest path. A subgraph may also change processor where the set that can run it changes, so
/// that one operator which an NPU lacks does not keep the rest off it.
Schedule layer_switched(const CostTable& table);

}  // namespace parapipe
