// A lane of one frame at a time passes through moments at which all earlier operators have ended
// and no later one has begun. Between two such moments it can be replaced by any other lane's way
// through the same operators. "Earlier" is by topological_order().
#pragma once

#include <string>
#include <unordered_set>
#include <vector>

#include "formats/cost_table.h"
#include "formats/plan.h"

namespace parapipe {

/// A lane, and when each of its tasks runs within a frame.
struct TimedLane {
  Lane lane;
  std::vector<double> start_ms;
  std::vector<double> end_ms;
};

TimedLane with_predicted_times(const CostTable& table, Lane lane);

/// For 0 operators, 1, and so on to all: when just so many have run. NaN if there is no such
/// moment.
std::vector<double> quiet_moments(const CostTable& table, const TimedLane& timed);

/// Puts a lane together, stretch by stretch.
class LaneBuilder {
 public:
  explicit LaneBuilder(const CostTable& table);

  /// Appends what `lane` does for the operators from position `begin` up to `end`.
  void copy(const Lane& lane, int begin, int end);
  /// Names the parts, and returns the number of the first.
  int add(Split split);
  void add(Task task);
  /// With neighbouring tasks joined where that loses nothing.
  Lane finish();

 private:
  const CostTable& table_;
  std::vector<int> position_;  // by operator
  Lane lane_;
  int next_part_;
  std::unordered_set<std::string> names_;
};

/// The quickest way through the graph, changing from lane to lane at their quiet moments.
Lane splice(const CostTable& table, const std::vector<TimedLane>& lanes);

}  // namespace parapipe
