// The energies of a measured table. Each processor has one power above idle, so an operator's
// energy follows its time.
#pragma once

#include <map>

#include "backends/engine.h"
#include "base/progress.h"
#include "platform/machine.h"
#include "platform/power.h"

namespace parapipe {

/// `lanes` has, for the first processor of each kind, a lane that keeps it busy. Plain processors
/// come first, so that a helper's power is known by the time that it is needed.
void measure_energy(const Model& model, Engine& engine, const Machine& machine,
                    const std::map<int, Lane>& lanes, const Frame& frame, EnergyMeter& meter,
                    const Deadline& deadline, CostTable& table);

/// The power above idle that a SoC file gives a processor: its own, or for part of a processor,
/// that part of it.
std::optional<double> described_watts(const Soc& soc, const Processor& processor);

/// Does nothing unless the SoC file gives every processor a power.
void model_energy(const Soc& soc, CostTable& table);

}  // namespace parapipe
