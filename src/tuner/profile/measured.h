#pragma once

#include <functional>
#include <memory>

#include "backends/mixed.h"
#include "base/progress.h"
#include "formats/cost_table.h"
#include "platform/machine.h"
#include "platform/power.h"

namespace parapipe {

/// Measures the model on one processor of each kind, and the cost of tasks and transfers.
/// `engine` is at work on `model`; `open_engine` serves the small models that time hand-overs.
/// With a `meter` it measures energies too.
/// It takes about as long as the deadline allows, but at least a few frames on each processor.
CostTable measure_costs(const Model& model, Engine& engine, const EngineFactory& open_engine,
                        const Machine& machine, const Frame& frame, EnergyMeter* meter,
                        const Deadline& whole, const Progress& progress);

}  // namespace parapipe
