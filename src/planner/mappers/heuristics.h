#pragma once

#include <optional>

#include "planner/mappers/schedule.h"

namespace parapipe {

/// HEFT on the one-unit processors alone, since it hands a team every operator that the team would
/// finish first. Nothing if there is no team, or if they cannot run everything.
std::optional<Schedule> heft_without_teams(const CostTable& table);

/// The best of the quick mappers. It is no worse than any one processor alone.
Schedule best_heuristic(const CostTable& table);

}  // namespace parapipe
