// A cost table for a chip that is not at hand, from the rates in its SoC file.
#pragma once

#include "compiler/compiler.h"
#include "formats/cost_table.h"
#include "formats/soc.h"

namespace parapipe {

/// Estimates the model's costs on a SoC from operation counts and bytes. The compiler only sizes
/// the tensors. Throws InputError if a processor has no rates, or if none can run some operator.
CostTable model_costs(Compiler& compiler, const Soc& soc, const Frame& frame);

}  // namespace parapipe
