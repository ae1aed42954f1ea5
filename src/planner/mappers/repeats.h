// Networks repeat their modules, and a random search is lucky on some copies of a module and not on
// others. This lets each copy try the placements that were found for the others.
#pragma once

#include <vector>

#include "planner/context.h"
#include "planner/mappers/schedule.h"

namespace parapipe {

class RepeatedModules {
 public:
  /// Finds the subgraphs that have the same edges. Their costs may differ.
  explicit RepeatedModules(const Dag& dag);

  /// Tries each subgraph's placement on others of its shape, and keeps what lowers cost_ms().
  void copy_placements(const CostTable& table, Schedule& schedule, double ms_per_mj,
                       const SearchContext& context) const;

 private:
  struct Module {
    /// Where it begins among a schedule's operators.
    int begin;
    /// In two modules of one shape, the operators at equal positions correspond.
    std::vector<int> operators;
  };

  /// The schedule with `target` placed as `source` is.
  Schedule with_placement_of(const Schedule& schedule, const Module& source,
                             const Module& target) const;

  std::vector<std::vector<Module>> by_shape_;
  /// By operator: its position in its module.
  std::vector<int> position_;
};

}  // namespace parapipe
