// What `compare` prints: a row for each mode and mapper.
#pragma once

#include "report/rendering.h"
#include "tuner/comparison.h"

namespace parapipe {

Rendering render_comparison(const CostTable& table, const std::vector<ComparedPlan>& compared);

}  // namespace parapipe
