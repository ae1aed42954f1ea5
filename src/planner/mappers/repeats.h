#pragma once

#include <vector>

#include "base/clock.h"
#include "planner/mappers/schedule.h"
#include "planner/partition.h"

namespace parapipe {

/// Networks repeat their modules, and a search is lucky on some copies and not on others. This
/// tries each subgraph's placement on others of the same shape, and keeps what lowers cost_ms().
class Repeats {
 public:
  explicit Repeats(const Dag& dag);

  void share(const CostTable& table, Schedule& schedule, double ms_per_mj,
             const Deadline& deadline) const;

 private:
  struct Copy {
    /// Where it begins among a schedule's operators.
    int begin;
    /// Operators at equal positions in two copies correspond.
    std::vector<int> operators;
  };
  Schedule imitate(const Schedule& schedule, const Copy& model, const Copy& imitator) const;

  std::vector<std::vector<Copy>> families_;
  /// By operator: its position in its subgraph.
  std::vector<int> rank_;
};

}  // namespace parapipe
