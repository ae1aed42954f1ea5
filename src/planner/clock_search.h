// The search over clocks, for a table that has clock domains and energies.
#pragma once

#include "planner/search.h"

namespace parapipe {

/// As search(), but each plan also has a clock for every domain.
SearchResult search_with_clocks(const CostTable& table, const SearchOptions& options);

}  // namespace parapipe
