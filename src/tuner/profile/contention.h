// Measures how much processors slow each other down, by running them alone and together.
#pragma once

#include <map>

#include "tuner/profile/measured.h"

namespace parapipe {

/// `lanes` has a lane that keeps each timed processor busy, by that processor. Those for which
/// there is no time or memory keep a sensitivity of 0, except that cores, their teams and their
/// other engines take that of a core which was measured.
void measure_contention(const Workbench& bench, const std::map<int, Lane>& lanes,
                        const ProfilingTime& time, CostTable& table);

/// A team of all the `cores` suffers their contention too, besides what it loses by keeping in
/// step. So a core's sensitivity that is far above the team's whole loss comes from a disturbance,
/// and the result is then that loss. Otherwise it is `measured`.
double believable_sensitivity(const CostTable& table, const std::vector<int>& cores,
                              double measured);

}  // namespace parapipe
