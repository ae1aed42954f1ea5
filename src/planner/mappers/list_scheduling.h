// HEFT and CPOP, as defined by Topcuoglu, Hariri and Wu (IEEE TPDS 13(3), 2002). A processor that
// cannot run an operator is left out of its mean cost, and an operator on a team needs a gap on all
// the team's units. Each operator is placed as a task; neighbours are joined afterwards.
#pragma once

#include "planner/mappers/schedule.h"

namespace parapipe {

/// Operators by falling upward rank; each goes where it finishes first, idle gaps included.
Schedule heft(const CostTable& table);

/// Operators by upward plus downward rank. The critical path goes to the processor that is cheapest
/// for it, and the rest as in HEFT.
Schedule cpop(const CostTable& table);

}  // namespace parapipe
