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

/// A lane from which segments are copied. Its index lets a segment be found in a time that does not
/// grow with the rest of the lane.
struct IndexedLane {
  /// Where an operator or a part is listed.
  struct Place {
    int task = kNone;
    int position_in_task = 0;

    auto operator<=>(const Place&) const = default;
  };

  /// `given` must outlive this.
  IndexedLane(const CostTable& table, const Lane& given);

  const Lane& lane;
  /// By operator and part.
  std::vector<Place> places;
  /// By operator: its position among the lane's splits, or kNone.
  std::vector<int> split_of;
  /// By split: the number of its first part.
  std::vector<int> first_parts;
};

/// Puts a lane of one stage together, segment by segment from the start of the graph.
class LaneBuilder {
 public:
  explicit LaneBuilder(const CostTable& table);

  /// Appends what a lane does for the operators from position `begin` up to `end`.
  void copy(const IndexedLane& source, int begin, int end);
  /// Names the split's parts, and returns the number by which tasks refer to the first of them.
  int add(Split split);
  /// Ignores a task without operators.
  void add(Task task);
  /// The lane, with neighbouring tasks joined where that loses nothing.
  Lane finish();

 private:
  const CostTable& table_;
  std::vector<int> order_;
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
