// The part of tuning that needs no hardware: from a cost table to plans and their baselines.
#pragma once

#include "base/files.h"
#include "planner/options.h"
#include "tuner/result.h"

namespace parapipe {

/// Searches a cost table, as the `plan` command does. Every figure in the result is predicted.
TuneResult plan_from_costs(CostTable table, const SearchOptions& options);

/// Reads a cost table's file and searches it, all within the options' time limit. If the file is
/// too large for that, a line of progress says so first. `excluded` is as for --exclude, and may
/// name any of `engines`.
TuneResult plan_from_file(const Path& costs, SearchOptions options,
                          const std::vector<std::string>& excluded,
                          const std::vector<std::string>& engines);

/// As plan_from_costs(), without the final analyse(), for a caller that changes the result.
TuneResult find_plans(CostTable table, const SearchOptions& options);

/// Predicts a valid plan, and names it after its shape.
ScoredPlan scored_plan(Plan plan, const CostTable& table, std::string baseline = "");

}  // namespace parapipe
