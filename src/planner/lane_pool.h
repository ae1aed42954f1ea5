#pragma once

#include <vector>

#include "base/clock.h"
#include "planner/groups.h"
#include "schedule/simulate.h"

namespace parapipe {

/// The lanes found so far. Of those on the same units, only the undominated ones stay.
class LanePool {
 public:
  explicit LanePool(const CostTable& table) : table_(table) {}

  bool empty() const { return entries_.empty(); }
  /// Returns the lane's figures as a plan by itself.
  Prediction add(const Lane& lane);
  /// Adds the tasks with `least` frames in flight, and with more for as long as that pays and
  /// there is time to simulate them.
  Prediction add_depths(const std::vector<Task>& tasks, int least, const Deadline& deadline);

  /// Each lane as a plan, and with `replicas`, also beside others on the units that it leaves
  /// free. The predictions are quick ones. Simpler plans come first.
  std::vector<Plan> plans(bool replicas) const;

 private:
  struct Entry {
    Lane lane;
    LaneScore score;
    UnitSet units;
  };
  /// Fills the free units with lanes no slower than `slowest`, in the order given.
  std::vector<int> fill(int slowest, const std::vector<int>& preferred) const;

  const CostTable& table_;
  std::vector<Entry> entries_;
};

}  // namespace parapipe
