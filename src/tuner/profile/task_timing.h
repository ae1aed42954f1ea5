// Profiling a processor that a backend drives. Its engine's profiler, if it has one, would not
// tell what a task costs, so its operators are timed as tasks of the real runtime.
#pragma once

#include "backends/engine.h"
#include "base/progress.h"
#include "formats/cost_table.h"

namespace parapipe {

struct DrivenCosts {
  /// By operator; infinite where the processor does not take it.
  std::vector<double> ms;
  /// All that it takes, in as few tasks as may be, and the rest on the helper.
  Lane lane;
};

/// `helper` is a plain processor whose times `table` has already. Where compiling each operator by
/// itself would overrun the deadline, neighbours are timed together and share that time as they do
/// on the helper.
DrivenCosts time_driven(const Model& model, Engine& engine, const CostTable& table, int processor,
                        int helper, const Frame& frame, const Deadline& deadline,
                        const Progress& progress);

/// Takes off what a profiler or a task adds to every operator, as far as the quickest one allows,
/// and scales the rest to a total that was measured without it.
void fit_to_total(std::vector<double>& times_ms, double total_ms);

}  // namespace parapipe
