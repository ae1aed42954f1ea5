// A cost table from measurements on this machine.
#pragma once

#include "base/progress.h"
#include "compiler/compiler.h"
#include "formats/cost_table.h"
#include "platform/machine.h"
#include "platform/power.h"

namespace parapipe {

/// Times the compiler's model on one processor of each kind, and measures the cost of tasks and
/// transfers. With a `meter` it measures energies too. It takes about as long as the deadline
/// allows, but it always runs a few frames on each processor.
CostTable measure_costs(Compiler& compiler, const Machine& machine, const Frame& frame,
                        EnergyMeter* meter, const Deadline& deadline, const Progress& progress);

}  // namespace parapipe
