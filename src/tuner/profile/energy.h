// The energies of a measured table. Each processor has one power above idle, so an operator's
// energy follows its time.
#pragma once

#include <map>

#include "formats/cost_table.h"
#include "platform/power.h"
#include "tuner/workbench.h"

namespace parapipe {

/// Measures the idle power, and then each processor's power above that. `lanes` has a lane that
/// keeps each profiled processor busy.
void measure_energy(const Workbench& bench, const std::map<int, Lane>& lanes, EnergyMeter& meter,
                    const Deadline& deadline, CostTable& table);

/// The power above idle that a SoC file gives a processor. For one that is only some of the units
/// of a listed processor, such as one core of a cluster, it is their share of that one's power.
std::optional<double> described_watts(const Soc& soc, const Processor& processor);

/// Does nothing unless the SoC file gives every processor a power.
void model_energy(const Soc& soc, CostTable& table);

}  // namespace parapipe
