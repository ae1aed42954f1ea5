// Building a lane from segments of other lanes.
//
// A lane with one frame in flight passes through synchronisation points: moments at which all the
// operators before some position of topological_order() have ended, and none after it has begun.
// What the lane does between two such points depends on nothing else, so it can be replaced by any
// other way of running the same operators.
#pragma once

#include <string>
#include <unordered_set>
#include <vector>

#include "formats/cost_table.h"
#include "formats/plan.h"
#include "planner/settings.h"

namespace parapipe {

/// A lane, and when each of its tasks runs within a frame. The times may be predicted or measured.
struct TimedLane {
  Lane lane;
  std::vector<double> start_ms;
  std::vector<double> end_ms;
};

/// The lane must have one stage.
TimedLane with_predicted_times(const CostTable& table, Lane lane);

/// For each position from 0 to the number of operators, the time of the synchronisation point
/// there, or NaN if there is none. The first and the last position always have one.
std::vector<double> synchronisation_points_ms(const CostTable& table, const TimedLane& timed,
                                              const SplitSettings& settings = {});

/// Puts a lane of one stage together, segment by segment from the start of the graph.
class LaneBuilder {
 public:
  explicit LaneBuilder(const CostTable& table);

  /// Appends what `lane` does for the operators from position `begin` up to `end`.
  void copy(const Lane& lane, int begin, int end);
  /// Names the split's parts, and returns the number by which tasks refer to the first of them.
  int add(Split split);
  /// Ignores a task without operators.
  void add(Task task);
  /// The lane, with neighbouring tasks joined where that loses nothing.
  Lane finish();

 private:
  const CostTable& table_;
  /// By operator.
  std::vector<int> position_;
  Lane lane_;
  int next_part_;
  /// Those that operators and parts have taken.
  std::unordered_set<std::string> names_;
};

/// The quickest way through the graph that follows one of the lanes at a time, and changes from one
/// to another only at synchronisation points of both.
Lane splice(const CostTable& table, const std::vector<TimedLane>& lanes,
            const SplitSettings& settings = {});

}  // namespace parapipe
