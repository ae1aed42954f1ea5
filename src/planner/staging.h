// The pipeline mapper: where to cut the graph for a sequence of groups, and the lane that results.
#pragma once

#include <functional>
#include <optional>
#include <unordered_map>
#include <vector>

#include "planner/groups.h"
#include "planner/mappers/mapper.h"

namespace parapipe {

/// Stage i runs the operators from position ends[i - 1] to ends[i] of the stager's order.
struct Staging {
  Groups groups;
  std::vector<int> ends;
  /// The slowest stage's time, roughly.
  double period_ms = 0;

  bool operator==(const Staging& other) const {
    return groups == other.groups && ends == other.ends;
  }
};

/// Schedules the table of one stage.
using StageMapper = std::function<Schedule(const CostTable&)>;

class Stager {
 public:
  /// With `one_processor`, a group uses only the processor that fills it.
  Stager(const CostTable& table, Mapper mapper, bool one_processor);

  /// The operators in the order in which cuts count them.
  const std::vector<int>& order() const { return order_; }

  /// The cuts that make the slowest stage quickest, anywhere or only at the waists of the graph.
  /// A group that would get no operator is dropped. Nothing if the groups cannot run the graph.
  std::optional<Staging> balance(const Groups& groups, bool at_waists);

  /// Stagings with one cut moved a little, that can still run.
  std::vector<Staging> neighbours(const Staging& staging);

  /// The lane, with as many frames in flight as stages.
  Lane build(const Staging& staging, const StageMapper& map) const;

 private:
  /// Running totals along the order, for one group.
  struct Pace {
    std::vector<double> elapsed_ms;
    std::vector<int> impossible;
  };
  const Pace& pace(const UnitSet& group);
  std::vector<int> processors_for(const UnitSet& group) const;
  std::vector<int> furthest_ends(const Groups& groups, const std::vector<int>& cuts,
                                 double period_ms);

  const CostTable& table_;
  Mapper mapper_;
  bool one_processor_;
  std::vector<int> order_;
  /// Positions at which a stage may end: all, and those where one operator feeds all that follows.
  std::vector<int> every_cut_;
  std::vector<int> waist_cuts_;
  std::unordered_map<UnitSet, Pace> paces_;
};

}  // namespace parapipe
