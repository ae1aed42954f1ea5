// The lanes from which the streams of one model are given theirs.
//
// A model's own Pareto front is not enough, since its plans take the best units for themselves. A
// stream may have to do with any part of the chip. So the stock also has a lane for each processor,
// and for pairs of them.
#pragma once

#include <deque>
#include <map>
#include <string>
#include <vector>

#include "planner/context.h"
#include "schedule/forecast.h"

namespace parapipe {

class LaneStock {
 public:
  /// `front` has good plans for the model by itself. `unit_names` is as for CostedLane. It and the
  /// table must outlive the stock.
  LaneStock(const CostTable& table, const std::vector<Plan>& front,
            std::vector<std::string>& unit_names, const SearchContext& context);

  int size() const { return isize(lanes_); }
  const CostedLane& operator[](int lane) const { return lanes_[lane]; }

  /// The plans of the front, as positions in the stock.
  const std::vector<std::vector<int>>& front() const { return front_; }

  /// The lane with its tasks cut to about `most_ms`. It lasts as long as the stock.
  const CostedLane& with_tasks_within(int lane, double most_ms);

 private:
  int add(const Lane& lane);
  void add_with_overlap(const Lane& lane);
  void add_lanes_of_pairs();

  const CostTable& table_;
  std::vector<std::string>& unit_names_;
  SearchContext context_;
  std::deque<CostedLane> lanes_;
  std::vector<std::vector<int>> front_;
  /// By lane, and by the step of a geometric scale of times.
  std::map<std::pair<int, int>, CostedLane> cut_lanes_;
};

}  // namespace parapipe
