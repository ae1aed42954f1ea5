// The one-pass mappers in combination, as a start for the slower ones.
#pragma once

#include <optional>

#include "planner/mappers/schedule.h"

namespace parapipe {

/// HEFT on the one-unit processors alone. Plain HEFT gives a team every operator that the team
/// would finish first, and so never tries branches side by side on the team's units. Returns
/// nothing if there is no team, or if the one-unit processors cannot run everything.
std::optional<Schedule> heft_without_teams(const CostTable& table);

/// The best of the quick mappers. It is no worse than any one processor alone.
Schedule best_heuristic(const CostTable& table);

}  // namespace parapipe
