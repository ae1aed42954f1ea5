#include "planner/joint/first_placements.h"

namespace parapipe {
namespace {

/// At this, no task takes more than half the time that an urgent stream has to spare.
constexpr int kFirstFineness = 3;

/// A replica may need this many times as much of the units' time as the lane beside it.
constexpr double kDearestReplica = 1.15;

double unit_time_ms(const CostedLane& lane) {
  double total_ms = 0;
  for (const auto& [unit, ms] : lane.loads_ms) total_ms += ms;
  return total_ms;
}

/// The streams with most work choose first, each the lane that adds least to the loads' squares.
Placement evenly_loaded(const Workload& streams, const std::vector<LaneStock*>& stocks,
                        const std::vector<std::vector<int>>& usable, int unit_count) {
  const auto quickest = [&](int s) -> const CostedLane& { return (*stocks[s])[usable[s].front()]; };
  std::vector<int> order = indices(isize(streams));
  std::ranges::stable_sort(order, {},
                           [&](int s) { return -streams[s].fps * unit_time_ms(quickest(s)); });

  Placement placement(streams.size());
  std::vector<double> loads(unit_count, 0);
  for (const int s : order) {
    const double per_ms =
        streams[s].fps > 0 ? streams[s].fps / 1000 : 1 / quickest(s).alone.period_ms;
    const auto added_squares = [&](int lane) {
      double added = 0;
      for (const auto& [unit, ms] : (*stocks[s])[lane].loads_ms)
        added += per_ms * ms * (2 * loads[unit] + per_ms * ms);
      // A team spreads any work evenly, so it must not win by that alone.
      return added * isize((*stocks[s])[lane].loads_ms);
    };
    const int lane = std::ranges::min(usable[s], {}, added_squares);
    for (const auto& [unit, ms] : (*stocks[s])[lane].loads_ms) loads[unit] += per_ms * ms;
    placement[s] = {{lane}, kFirstFineness};
  }
  return placement;
}

void add_replicas(const LaneStock& stock, const std::vector<int>& usable, std::vector<int>& lanes) {
  const double most_ms = kDearestReplica * unit_time_ms(stock[lanes.front()]);
  UnitSet taken = stock[lanes.front()].units;
  for (const int lane : usable) {
    if ((stock[lane].units & taken).any() || unit_time_ms(stock[lane]) > most_ms) continue;
    lanes.push_back(lane);
    taken |= stock[lane].units;
  }
}

}  // namespace

std::vector<Placement> first_placements(const Workload& streams,
                                        const std::vector<LaneStock*>& stocks,
                                        const std::vector<std::vector<int>>& usable,
                                        int unit_count) {
  Placement quickest;
  for (const std::vector<int>& lanes : usable)
    quickest.push_back({{lanes.front()}, kFirstFineness});

  const Placement even = evenly_loaded(streams, stocks, usable, unit_count);
  Placement replicated = even;
  for (int s = 0; s < isize(streams); ++s) add_replicas(*stocks[s], usable[s], replicated[s].lanes);
  return {quickest, even, replicated};
}

}  // namespace parapipe
