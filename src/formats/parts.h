// A lane with splits is an ordinary lane over a larger scope. The parts are numbered after the
// operators, split by split. A split operator keeps its number, with no edges and in no task.
#pragma once

#include <vector>

#include "formats/cost_table.h"

namespace parapipe {

/// For each operator and each part, the operator that it is, or is a part of.
std::vector<int> operators_behind(int operator_count, const std::vector<Split>& splits);

/// The splits must be valid for the scope.
PlanScope with_parts(const PlanScope& scope, const std::vector<Split>& splits);

/// A part costs as in part_ms(). Whoever first reads something other than one whole result or part
/// also pays for copying it together.
CostTable with_parts(const CostTable& table, const std::vector<Split>& splits);

/// Its fraction of the operator's time, and the rest of the time of reading what all parts share.
double part_ms(const CostTable& table, int op, const Division& division, Span span, int processor);

}  // namespace parapipe
