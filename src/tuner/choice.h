#pragma once

#include <vector>

#include "planner/options.h"
#include "tuner/result.h"

namespace parapipe {

/// Replaces the predicted front with that of the measured entries which the options allow.
void choose_by_measurement(std::vector<ScoredPlan> measured, const SearchOptions& options,
                           TuneResult& findings);

}  // namespace parapipe
