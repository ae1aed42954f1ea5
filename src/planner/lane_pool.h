// Where the steps of the search put the lanes that they find, and where plans are made of them.
#pragma once

#include <utility>
#include <vector>

#include "planner/context.h"
#include "schedule/simulate.h"

namespace parapipe {

struct ScoredLane {
  Lane lane;
  /// From a quick simulation.
  LaneScore score;
  UnitSet units;
};

/// A plan that only points to its lanes, since there are many more plans than lanes and a lane can
/// be large. It is valid until the pool changes.
struct PlanSketch {
  std::vector<const ScoredLane*> lanes;
  /// From the lanes' quick scores.
  Prediction predicted;
  /// If it has any, the lanes' own scores do not apply.
  Clocks clocks;
};

/// The lanes found so far. A lane is dropped only if another on exactly the same units is as good
/// in latency, period and energy, since a slow lane on few units may still serve as a replica.
class LanePool {
 public:
  /// Simulations are charged to `context`.
  LanePool(const CostTable& table, SearchContext context)
      : table_(table), context_(std::move(context)) {}

  bool empty() const { return entries_.empty(); }

  /// Whether the search can still afford to simulate these tasks with so many frames in flight.
  bool can_afford(const std::vector<Task>& tasks, int frames_in_flight) const;

  /// Simulates the lane quickly, and returns its figures as a plan by itself.
  Prediction add(const Lane& lane);

  /// Adds the lane, and then the same tasks with more frames in flight, for as long as that raises
  /// the frame rate and `budget` allows. Returns the figures of the lane as it was given. A lane
  /// that takes too long to simulate is given fewer frames in flight.
  Prediction add_with_more_frames(Lane lane, const SearchContext& budget);

  /// Each lane as a plan, and with `replicas`, also beside others on the units that it leaves
  /// free. Simpler plans come first. With `most_cores`, there are also those whose replicas stop
  /// short of keeping more cores busy than that.
  std::vector<PlanSketch> plans(bool replicas, double most_cores = kInfinity) const;

 private:
  /// Fills the units that the entry `slowest` leaves free with entries whose latency is no longer,
  /// taking them in the order `preferred`. Returns all the entries of that plan.
  std::vector<int> with_replicas(int slowest, const std::vector<int>& preferred,
                                 double most_cores) const;

  const CostTable& table_;
  SearchContext context_;
  std::vector<ScoredLane> entries_;
};

}  // namespace parapipe
