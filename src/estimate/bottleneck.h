#pragma once

#include <string>

#include "plan/cost_table.h"
#include "plan/plan.h"

namespace parapipe {

/// One sentence on what holds the plan back.
std::string bottleneck(const CostTable& whole, const Plan& plan);

}  // namespace parapipe
