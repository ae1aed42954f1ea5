#pragma once

#include <vector>

#include "report/findings.h"
#include "search/options.h"

namespace parapipe {

/// Replaces the predicted front with that of the measured entries which the options allow.
void choose_by_measurement(std::vector<Entry> measured, const SearchOptions& options,
                           Findings& findings);

}  // namespace parapipe
