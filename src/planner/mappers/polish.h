#pragma once

#include "base/clock.h"
#include "planner/mappers/schedule.h"

namespace parapipe {

/// Anneals one stretch of the schedule after another: first each subgraph, then stretches across
/// their borders, again and again, until many sweeps bring nothing or the deadline passes. The
/// schedule never gets worse by cost_ms(). Seeded, so only the deadline makes results differ.
void polish(const CostTable& table, Schedule& schedule, double ms_per_mj, const Deadline& deadline);

}  // namespace parapipe
