#pragma once

#include <string>

#include "formats/cost_table.h"
#include "formats/plan.h"

namespace parapipe {

/// One sentence on what holds the plan back.
std::string bottleneck(const CostTable& whole, const Plan& plan);

}  // namespace parapipe
