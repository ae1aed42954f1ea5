// Where the steps of the search put the lanes that they find, and where plans are made of them.
#pragma once

#include <utility>
#include <vector>

#include "planner/context.h"
#include "schedule/simulate.h"

namespace parapipe {

/// The lanes found so far. A lane is dropped only if another on exactly the same units is as good
/// in latency, period and energy, since a slow lane on few units may still serve as a replica.
class LanePool {
 public:
  /// Simulations are charged to `context`.
  LanePool(const CostTable& table, SearchContext context)
      : table_(table), context_(std::move(context)) {}

  bool empty() const { return entries_.empty(); }

  /// Simulates the lane quickly, and returns its figures as a plan by itself.
  Prediction add(const Lane& lane);

  /// Adds the lane, and then the same tasks with more frames in flight, for as long as that raises
  /// the frame rate and `budget` allows. Returns the figures of the lane as it was given.
  Prediction add_with_more_frames(Lane lane, const SearchContext& budget);

  /// Each lane as a plan, and with `replicas`, also beside others on the units that it leaves
  /// free. The predictions are quick ones. Simpler plans come first.
  std::vector<Plan> plans(bool replicas) const;

 private:
  struct Entry {
    Lane lane;
    LaneScore score;
    UnitSet units;
  };

  /// Fills the units that the entry `slowest` leaves free with entries whose latency is no longer,
  /// taking them in the order `preferred`. Returns all the entries of that plan.
  std::vector<int> with_replicas(int slowest, const std::vector<int>& preferred) const;

  const CostTable& table_;
  SearchContext context_;
  std::vector<Entry> entries_;
};

}  // namespace parapipe
