// What `profile` and `estimate` print.
#pragma once

#include <vector>

#include "base/files.h"
#include "formats/cost_table.h"
#include "report/rendering.h"
#include "tuner/result.h"

namespace parapipe {

/// Summarises the table that was written to `file`. `uncut_ms` has the time of the uncut model on
/// each processor, which is infinite where the processor cannot run all of it.
Rendering render_profile(const CostTable& table, const std::vector<double>& uncut_ms,
                         const Path& file);

/// The prediction for one plan. `origin` is that of the cost table that it was predicted from.
Rendering render_estimate(const ScoredPlan& scored, const Origin& origin);

}  // namespace parapipe
