// Checks a plan against the rules of the format. Every plan is checked, whether it comes from a
// search or from a file. The checks deliberately share no code with the mappers, so that a bug in a
// mapper cannot hide itself.
#pragma once

#include <optional>
#include <string>

#include "formats/cost_table.h"
#include "formats/plan.h"

namespace parapipe {

/// A rule that a plan breaks, and where it does so.
struct PlanFault {
  /// The index of the lane, or kNone if the fault concerns the whole plan.
  int lane = kNone;
  /// The index of the task in that lane, or kNone if the fault is not in one task.
  int task = kNone;
  std::string problem;
  /// The index of the split in that lane, or kNone if the fault is not in a split.
  int split = kNone;
};

/// Returns the first rule that the plan breaks, or nothing if it is valid.
std::optional<PlanFault> find_fault(const Plan& plan, const PlanScope& scope);

/// Does the same, and also checks that each processor can run the operators that it is given.
std::optional<PlanFault> find_fault(const Plan& plan, const CostTable& table);

}  // namespace parapipe
