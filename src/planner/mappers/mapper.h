// Mappers place one stage's operators on its processors for the least latency. Each sees a cost
// table of just those operators and processors, and returns a schedule.
#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "planner/context.h"
#include "planner/mappers/ilp.h"
#include "planner/mappers/schedule.h"

namespace parapipe {

enum class Mapper { kAuto, kFine, kCoarse, kHeft, kCpop, kLayerSwitched, kDuet };
/// As `--mapper` takes them, in the same order.
inline constexpr auto kMapperNames = std::to_array<std::string_view>(
    {"auto", "fine", "coarse", "heft", "cpop", "layer-switched", "duet"});

struct Mapping {
  Schedule schedule;
  std::vector<Solve> solves;
  /// No schedule of this table is quicker. Zero unless the solver saw the whole graph.
  double bound_ms = 0;
};

/// Runs the full mapper. Each operator must be able to run on some processor. There is a schedule
/// however small the budget is.
Mapping map_operators(const CostTable& table, Mapper mapper, const SearchContext& context);

/// The work that map_quickly() counts for this table.
double quick_mapping_ms(const CostTable& table, const SearchContext& context);

/// For comparing many pipelines: the mapper's result if it is a one-pass heuristic, and otherwise
/// the schedule that it would start from. It counts its work, but does not stop for the budget.
Schedule map_quickly(const CostTable& table, Mapper mapper, const SearchContext& context);

}  // namespace parapipe
