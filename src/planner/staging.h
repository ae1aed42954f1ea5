// The pipeline mapper: where to cut the graph into stages for a sequence of groups of units, and
// the lane that results.
#pragma once

#include <functional>
#include <optional>
#include <unordered_map>
#include <vector>

#include "planner/context.h"
#include "planner/groups.h"
#include "planner/mappers/mapper.h"

namespace parapipe {

/// A pipeline whose stages are not mapped yet. Stage i has the units groups[i], and runs the
/// operators from position begin_of(i) up to ends[i] of the stager's order.
struct Staging {
  Groups groups;
  std::vector<int> ends;
  /// An estimate of the slowest stage's time.
  double period_ms = 0;

  int begin_of(int stage) const { return stage == 0 ? 0 : ends[stage - 1]; }
  bool operator==(const Staging& other) const {
    return groups == other.groups && ends == other.ends;
  }
};

/// Where a stage may end. A cut just after a cut vertex sends one result to the next stage and
/// leaves modules whole. A cut anywhere balances the stages better.
enum class Cuts { kAtCutVertices, kAnywhere };

/// Schedules the table of one stage.
using StageMapper = std::function<Schedule(const CostTable&)>;

class Stager {
 public:
  /// `mapper` is used to estimate the stages' times. With `one_processor`, a stage runs only on a
  /// processor that has all the units of its group.
  Stager(const CostTable& table, Mapper mapper, bool one_processor, SearchContext context);

  /// The operators in the order in which cuts count them.
  const std::vector<int>& order() const { return order_; }

  /// The cuts that make the slowest stage quickest. A group that would get no operator is dropped.
  /// Returns nothing if the groups cannot run the graph.
  std::optional<Staging> balance(const Groups& groups, Cuts cuts);

  /// The stagings that have one cut moved a little, and can still run.
  std::vector<Staging> neighbours(const Staging& staging);

  /// The lane, with as many frames in flight as stages.
  Lane build(const Staging& staging, const StageMapper& map) const;

 private:
  /// Running totals for one group, over the first 0, 1, 2... operators of the order. They give an
  /// estimate for any stage by a subtraction.
  struct PrefixSums {
    std::vector<double> ms;
    /// Of the operators that the group cannot run.
    std::vector<int> unsupported;

    bool can_run(int begin, int end) const { return unsupported[end] == unsupported[begin]; }
  };

  std::vector<int> processors_for(const UnitSet& group) const;
  const PrefixSums& prefix_sums(const UnitSet& group);
  std::vector<double> speed_factors(const std::vector<int>& processors,
                                    const PrefixSums& serial) const;
  std::vector<int> furthest_ends(const Groups& groups, const std::vector<int>& cuts,
                                 double period_ms);

  const CostTable& table_;
  Mapper mapper_;
  bool one_processor_;
  SearchContext context_;
  std::vector<int> order_;
  /// The positions at which a stage may end, for each kind of Cuts. Both include 0 and the end.
  std::vector<int> every_cut_;
  std::vector<int> vertex_cuts_;
  std::unordered_map<UnitSet, PrefixSums> prefix_sums_;
};

}  // namespace parapipe
