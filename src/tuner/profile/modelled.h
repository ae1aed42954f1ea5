#pragma once

#include "backends/engine.h"
#include "formats/soc.h"

namespace parapipe {

/// Estimates the model's costs on a SoC from operation counts and bytes. The engine only sizes the
/// tensors. Throws InputError if a processor has no rates, or if none can run some operator.
CostTable model_costs(const Model& model, Engine& engine, const Soc& soc, const Frame& frame);

}  // namespace parapipe
