#pragma once

#include "planner/options.h"
#include "report/findings.h"

namespace parapipe {

/// Searches a cost table. Every figure in the findings is predicted.
Findings find_plans(CostTable table, const SearchOptions& options);

/// The plan with its prediction, under its description.
Entry entry_for(Plan plan, const CostTable& table, std::string baseline = "");

/// What users have without parapipe, as far as plans can express it: the best single unit, and a
/// replica on each unit.
std::vector<Entry> plain_baselines(const CostTable& table);

}  // namespace parapipe
