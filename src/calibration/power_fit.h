// Fits the energies of a cost table to the runs that have a power: the idle power, each processor's
// power above it, and how both fall with the clocks.
#pragma once

#include <vector>

#include "formats/runs_file.h"

namespace parapipe {

/// The table's times should be fitted first. An operator whose energy was unknown gets its
/// processor's power for as long as it runs. If no run has a power, the table stays as it is.
CostTable fit_power(CostTable table, const std::vector<MeasuredRun>& runs);

}  // namespace parapipe
