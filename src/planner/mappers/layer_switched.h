// The baseline that never runs two processors at once.
#pragma once

#include "planner/mappers/schedule.h"

namespace parapipe {

/// Runs each subgraph on one processor, chosen so that the whole is quickest once transfers are
/// counted. A subgraph may also change processor where the set that can run it changes, so that one
/// operator which an NPU lacks does not keep the rest off it.
Schedule layer_switched(const CostTable& table);

}  // namespace parapipe
