// Checks a plan against the rules of the format. It shares no code with the mappers, and every
// plan goes through it, after a search and after loading.
#pragma once

#include <optional>
#include <string>

#include "formats/cost_table.h"
#include "formats/plan.h"

namespace parapipe {

struct PlanFault {
  /// Where the fault shows; kNone if it is the whole plan's, or the whole lane's.
  int lane = kNone;
  int task = kNone;
  std::string problem;
  /// The lane's split at which it shows, if any.
  int split = kNone;
};

/// The first broken rule, if any.
std::optional<PlanFault> find_fault(const Plan& plan, const PlanScope& scope);

/// As above, and every processor can run its operators.
std::optional<PlanFault> find_fault(const Plan& plan, const CostTable& table);

}  // namespace parapipe
