// Ways to share a chip's units among stages or lanes. Each gets a group of units, and may use every
// processor that lies within it.
#pragma once

#include <vector>

#include "formats/cost_table.h"

namespace parapipe {

/// Groups that share no unit. For stages, in their order.
using Groups = std::vector<UnitSet>;

std::vector<int> processors_within(const PlanScope& scope, const UnitSet& group);
UnitSet all_units(const PlanScope& scope);

/// The chip divided at each of its natural grains: single units, each size of team, and units that
/// take equal times. The finest comes first.
std::vector<Groups> grains(const CostTable& table);

/// Sequences of groups made from those grains: all of them on a small chip, and a seeded sample on
/// a large one. With `merging` false, each group is one block of a grain.
std::vector<Groups> stage_sequences(const CostTable& table, bool merging);

}  // namespace parapipe
