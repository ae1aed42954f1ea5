#pragma once

#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "base/grid.h"
#include "formats/plan_scope.h"

namespace parapipe {

inline constexpr double kBytesPerMb = 1e6;

/// What it costs to move a tensor from one processor to another.
struct Link {
  double fixed_ms = 0;
  double ms_per_mb = 0;
  double mj_per_mb = 0;

  bool operator==(const Link&) const = default;
};

/// All that the planner knows of a model on a machine.
struct CostTable : PlanScope {
  CostTable() = default;
  /// A table in which nothing can run yet, no energy is known and every link is free.
  explicit CostTable(PlanScope scope);

  bool can_run(int op, int processor) const { return ms[op][processor] < kInfinity; }
  /// Whether each operator can run on at least one of these processors.
  bool can_run_all(const std::vector<int>& among) const;
  double delay_ms(int from, int to, double bytes) const {
    const Link& link = links[from][to];
    return link.fixed_ms + link.ms_per_mb * (bytes / kBytesPerMb);
  }
  double transfer_mj(int from, int to, double bytes) const {
    return links[from][to].mj_per_mb * (bytes / kBytesPerMb);
  }
  /// Whether every operator has an energy wherever it can run.
  bool knows_energy() const;

  std::string name;
  Origin origin;
  double idle_w = 0;
  /// By operator and processor. Infinite where the processor cannot run the operator.
  Grid<double> ms;
  /// By operator and processor, above idle. NaN where unknown.
  Grid<double> mj;
  /// By source and target processor. The diagonal is free.
  Grid<Link> links;
};

/// A smaller table over some processors, in which each group of operators is one operator with the
/// sum of their costs. Edges to operators outside the groups are dropped, and so are the names.
CostTable project(const CostTable& table, const std::vector<std::vector<int>>& groups,
                  const std::vector<int>& processors);

/// Each operator as a group of its own, for project().
std::vector<std::vector<int>> singly(const std::vector<int>& operators);

}  // namespace parapipe
