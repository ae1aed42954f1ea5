// Mappers place one stage's operators on its processors for the least latency. Data in, data out:
// each sees a cost table of just those operators and processors.
#pragma once

#include <array>
#include <string_view>

#include "map/schedule.h"
#include "support/clock.h"

namespace parapipe {

enum class Mapper { kAuto, kHeft, kCpop };
inline constexpr auto kMapperNames = std::to_array<std::string_view>({"auto", "heft", "cpop"});

struct MapOptions {
  Mapper mapper = Mapper::kAuto;
  /// Every mapper returns a schedule, however early this is.
  Deadline deadline;
  /// The price of energy, as in cost_ms(). Only `auto` heeds it.
  double ms_per_mj = 0;
};

/// Each operator must be able to run on some processor.
Schedule map_operators(const CostTable& table, const MapOptions& options);

/// The mapper's result if it is a quick one, and otherwise the schedule that it would start from.
Schedule map_quickly(const CostTable& table, Mapper mapper);

}  // namespace parapipe
