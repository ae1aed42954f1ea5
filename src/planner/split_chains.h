// A band is a run of operators that are all split among the same processors in the same shares.
// Inside it each processor computes the halos that it will need, so that it waits for no other.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "planner/timed_lane.h"

namespace parapipe {

struct Band {
  /// Positions in topological_order().
  int begin = 0;
  int end = 0;
  /// By position from `begin`, and by processor.
  Grid<Span> spans;
  /// By processor.
  std::vector<double> times_ms;
  /// What it adds if the next operators need its results whole.
  double join_ms = 0;

  double ms() const { return std::ranges::max(times_ms); }
};

/// The bands of one kind on one set of processors, which share no unit.
class Bands {
 public:
  /// Operators divide `by` this where they can choose, and otherwise follow their neighbours.
  Bands(const CostTable& table, std::vector<int> processors, std::string_view by);

  /// Whether the operator at this position can be in a band.
  bool admits(int position) const;
  /// With the shares that come nearest to ending together.
  std::optional<Band> balance(int begin, int end) const;
  void append(const Band& band, LaneBuilder& lane) const;

 private:
  void choose_ways(std::string_view by);
  /// How `reader` reads `source`, if that is along the axis on which `source` is split.
  const Reach* aligned(int source, int reader) const;
  bool is_constant(int op) const { return table_.divides[op].is_constant; }
  bool is_inside(int op, const Band& band) const;
  void lay_out(const std::vector<double>& shares, Band& band) const;
  void add_up(Band& band) const;

  const CostTable& table_;
  std::vector<int> processors_;
  std::vector<int> order_;
  std::vector<int> position_;
  /// By operator; null for one that stays whole.
  std::vector<const Division*> ways_;
};

}  // namespace parapipe
