#pragma once

#include <string>

#include "formats/cost_table.h"
#include "formats/plan.h"

namespace parapipe {

/// One sentence on what holds the plan back: its slowest replica, a unit that is always busy, or
/// units that wait for each other. The plan must be valid for the table, and predicted from it.
std::string bottleneck(const CostTable& whole, const Plan& plan);

}  // namespace parapipe
