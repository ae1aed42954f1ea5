// Which readers pay for the joins and slices of a lane with splits. with_parts() in cost_model.h
// gives the rules. Both functions return the bytes that each operator and part copies.
#pragma once

#include <vector>

#include "formats/parts.h"
#include "formats/plan.h"

namespace parapipe {

/// Only the first reader of a copy pays.
std::vector<double> bytes_copied_once(const GraphWithParts& graph);

/// Each task pays, unless it depends on a task of its engine that has the copy already.
std::vector<double> bytes_copied_per_task(const GraphWithParts& graph,
                                          const std::vector<Task>& tasks);

}  // namespace parapipe
