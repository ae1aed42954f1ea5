// A mapper after DUET (IPDPS 2021): place branches greedily, then correct the placement.
#pragma once

#include "planner/context.h"
#include "planner/mappers/schedule.h"

namespace parapipe {

/// Each branch goes where it finishes first, the most urgent first. Then move_and_swap() runs on
/// the branches.
Schedule duet(const CostTable& table, const SearchContext& context);

/// A descent: moves one operator to another processor, or swaps the processors of two, for as long
/// as the latency falls.
void move_and_swap(const CostTable& table, Schedule& schedule, const SearchContext& context);

}  // namespace parapipe
