#pragma once

#include <vector>

#include "planner/options.h"
#include "report/findings.h"

namespace parapipe {

/// Replaces the predicted front with that of the measured entries which the options allow.
void choose_by_measurement(std::vector<Entry> measured, const SearchOptions& options,
                           Findings& findings);

}  // namespace parapipe
