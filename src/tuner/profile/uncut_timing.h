// Times the uncut model on processors that run everything, without a profiler.
#pragma once

#include <map>
#include "formats/cost_table.h"

#include "tuner/workbench.h"

namespace parapipe {

/// How many trials time_uncut() gives each processor, if there is time.
inline constexpr int kUncutRounds = 12;

/// Returns the model's time on each of these processors. They are timed in turn until about
/// `deadline`, so that a change in the machine's speed touches all alike. Every single core is
/// timed, but a team is left out if loading and running it would not end by `latest`.
std::map<int, double> time_uncut(const Workbench& bench, const PlanScope& scope,
                                 const std::vector<int>& processors, const Deadline& deadline,
                                 const Deadline& latest);

/// Times the model again on a processor on which it took `early_ms`, to see whether the machine's
/// speed has changed. A difference is believed only if it lasts for a while. Returns 0 if there is
/// no time for this.
double time_uncut_again(const Workbench& bench, const PlanScope& scope, int processor,
                        double early_ms, const Deadline& deadline);

/// The uncut model's time on this processor in one short trial, over the time that the table has.
double slowness_now(const Workbench& bench, const CostTable& table, int processor);

}  // namespace parapipe
