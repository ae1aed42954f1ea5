// After DUET (IPDPS 2021): place branches greedily, then correct the placement.
#pragma once

#include "base/clock.h"
#include "planner/mappers/schedule.h"

namespace parapipe {

/// Each branch goes where it finishes first, the most urgent first; then move_and_swap().
Schedule duet(const CostTable& table, const Deadline& deadline);

/// Moves one operator to another processor, or swaps the processors of two, while the latency
/// falls.
void move_and_swap(const CostTable& table, Schedule& schedule, const Deadline& deadline);

}  // namespace parapipe
