// The plans among which one runner may move. Most runners have a single one.
#pragma once

#include <memory>
#include <vector>

#include "runtime/plan_programs.h"

namespace parapipe {

struct RunnablePlan {
  PlanScope scope;
  Plan plan;
  Expectation expected;
  /// Null for a spare plan, which is compiled only when it is needed.
  std::shared_ptr<const Programs> programs;
};

struct PlanSet {
  /// The first is for one frame at a time. It and the one for a backlog are compiled.
  std::vector<RunnablePlan> plans;
  int for_backlog = 0;
};

}  // namespace parapipe
