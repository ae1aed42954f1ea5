#pragma once

#include <functional>
#include <memory>

#include "engine/engine.h"
#include "machine/machine.h"
#include "plan/cost_table.h"
#include "support/progress.h"

namespace parapipe {

using EngineFactory = std::function<std::unique_ptr<Engine>(const Model&)>;

/// Measures the model on one processor of each kind, and the cost of tasks and transfers.
/// `engine` is at work on `model`; `open_engine` serves the small models that time hand-overs.
/// It takes about as long as the deadline allows, but at least a few frames on each processor.
CostTable measure_costs(const Model& model, Engine& engine, const EngineFactory& open_engine,
                        const Machine& machine, const Frame& frame, const Deadline& deadline,
                        const Progress& progress);

}  // namespace parapipe
