// A task cannot be interrupted, so an urgent frame may have to wait for the whole of another
// stream's task. Cutting long tasks bounds that wait.
#pragma once

#include "formats/cost_table.h"
#include "formats/plan.h"

namespace parapipe {

/// The lane with each task that takes longer than `most_ms` cut into several on the same processor,
/// at places where few bytes cross. An operator that takes longer by itself stays whole.
Lane with_short_tasks(const CostTable& table, const Lane& lane, double most_ms);

}  // namespace parapipe
