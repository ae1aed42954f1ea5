// What lower clocks do to a cost table. docs/predictions.md gives the equations.
#pragma once

#include "formats/cost_table.h"

namespace parapipe {

/// Returns the table as it would have been profiled at these clocks. Everything else in the cost
/// model knows nothing of clocks, and needs this table for a plan that lowers one.
CostTable at_clocks(CostTable table, const Clocks& clocks);

}  // namespace parapipe
