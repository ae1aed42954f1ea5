// Mappers place one stage's operators on its processors for the least latency. Data in, data out:
// each sees a cost table of just those operators and processors.
#pragma once

#include <array>
#include <string_view>

#include "base/clock.h"
#include "planner/mappers/ilp.h"
#include "planner/mappers/schedule.h"

namespace parapipe {

enum class Mapper { kAuto, kFine, kCoarse, kHeft, kCpop, kLayerSwitched, kDuet };
inline constexpr auto kMapperNames = std::to_array<std::string_view>(
    {"auto", "fine", "coarse", "heft", "cpop", "layer-switched", "duet"});

struct Mapping {
  Schedule schedule;
  std::vector<Solve> solves;
  /// No schedule of this table is quicker. Zero unless the solver saw the whole graph.
  double bound_ms = 0;
};

/// Each operator must be able to run on some processor. There is a schedule however early the
/// deadline is.
Mapping map_operators(const CostTable& table, Mapper mapper, const Deadline& deadline);

/// The mapper's result if it is a quick one, and otherwise the schedule that it would start from.
Schedule map_quickly(const CostTable& table, Mapper mapper);

}  // namespace parapipe
