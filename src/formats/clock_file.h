// The fields about clocks, in both cost tables and plans.
#pragma once

#include <vector>

#include "formats/clock_domain.h"
#include "formats/shared_fields.h"

namespace parapipe {

/// Reads and writes a cost table's "clocks". The table must have its processors and idle power.
std::vector<ClockDomain> read_clock_domains(const JsonValue& list, const CostTable& table);
Json clock_domains_json(const CostTable& table);

/// Reads and writes a plan's "clock_domains", which say what the domains are without their costs.
std::vector<ClockDomain> read_recorded_domains(const JsonValue& list);
Json recorded_domains_json(const std::vector<ClockDomain>& domains);

/// Reads a plan's "clocks" as they stand.
Clocks read_clocks(const JsonValue& object);
/// The same, but refuses any that is not a step of one of these domains.
Clocks read_clocks(const JsonValue& object, const std::vector<ClockDomain>& domains);
Json clocks_json(const Clocks& clocks);

}  // namespace parapipe
