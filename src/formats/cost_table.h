#pragma once

#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "base/grid.h"
#include "formats/clock_domain.h"
#include "formats/plan_scope.h"

namespace parapipe {

inline constexpr double kBytesPerMb = 1e6;

/// What it costs to move a tensor from one processor to another. The fixed time is paid once for
/// each transfer, whatever its size.
struct Link {
  double fixed_ms = 0;
  double ms_per_mb = 0;
  double mj_per_mb = 0;

  bool operator==(const Link&) const = default;
};

/// All that the planner knows of a model on a machine. This is only the data: the functions in
/// schedule/cost_model.h say what a task or a transfer costs.
struct CostTable : PlanScope {
  CostTable() = default;
  /// A table in which nothing can run yet, no energy is known and every link is free.
  explicit CostTable(PlanScope scope);

  bool can_run(int op, int processor) const { return ms[op][processor] < kInfinity; }
  /// Whether each operator can run on at least one of these processors.
  bool can_run_all(const std::vector<int>& among) const;
  /// Whether every operator has an energy wherever it can run.
  bool knows_energy() const;

  std::string name;
  Origin origin;
  /// The power that the machine draws all the time.
  double idle_w = 0;
  /// Whether a join or slice is charged in every task that makes it. A file that does not say so
  /// keeps the first rule of the format, under which only the first reader pays, because the plans
  /// that were made from it must keep their predictions.
  bool copies_per_task = true;
  /// By operator and processor. Infinite where the processor cannot run the operator.
  Grid<double> ms;
  /// By operator and processor, above idle. NaN where unknown.
  Grid<double> mj;
  /// By source and target processor. The diagonal is unused: between two tasks of one processor,
  /// its `round_trip_ms_per_mb` applies.
  Grid<Link> links;
  /// All the costs above are those at each domain's highest clock.
  std::vector<ClockDomain> clocks;
};

/// Makes a smaller table, so that a mapper can work on one stage or on whole branches as if they
/// were a model of their own. Operator i of the result stands for all of `groups[i]` and has the
/// sum of their costs, and processor j is `processors[j]`. Edges to operators outside the groups
/// are dropped, and so are the operators' names and the clock domains.
CostTable project(const CostTable& table, const std::vector<std::vector<int>>& groups,
                  const std::vector<int>& processors);

/// Each operator as a group of its own, for project().
std::vector<std::vector<int>> singly(const std::vector<int>& operators);

}  // namespace parapipe
