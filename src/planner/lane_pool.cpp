#include "planner/lane_pool.h"

#include <set>

namespace parapipe {
namespace {

/// Another frame in flight costs a whole period of latency, so it must bring at least this.
constexpr double kWorthwhileGain = 0.002;

bool is_as_good(const LaneScore& a, const LaneScore& b) {
  constexpr double kSlack = 1 + 1e-9;
  return a.latency_ms <= b.latency_ms * kSlack && a.period_ms <= b.period_ms * kSlack &&
         !(a.active_mj > b.active_mj * kSlack);
}

}  // namespace

Prediction LanePool::add(const Lane& lane) {
  Entry entry{lane, score_lane(table_, lane, Effort::kQuick), units_of(lane, table_)};
  const Prediction alone = combine(table_, {entry.score});
  const auto beats = [](const Entry& a, const Entry& b) {
    return a.units == b.units && is_as_good(a.score, b.score) &&
           (a.lane.tasks.size() <= b.lane.tasks.size() || !is_as_good(b.score, a.score));
  };
  if (std::ranges::none_of(entries_, [&](const Entry& other) { return beats(other, entry); })) {
    std::erase_if(entries_, [&](const Entry& other) { return beats(entry, other); });
    entries_.push_back(std::move(entry));
  }
  return alone;
}

Prediction LanePool::add_depths(const std::vector<Task>& tasks, int least,
                                const Deadline& deadline) {
  constexpr int kMostFrames = 64;
  Lane lane{least, tasks};
  const double most_fps = 1000 / std::ranges::max(unit_loads_ms(table_, lane));
  const double began_ms = now_ms();
  const Prediction first = add(lane);
  double best_fps = first.fps;
  for (int fruitless = 0; fruitless < 3 && best_fps * (1 + kWorthwhileGain) < most_fps;) {
    lane.frames_in_flight += std::max(1, lane.frames_in_flight / 4);
    // The next depth takes about as long as all so far, and the front is simulated again.
    if (lane.frames_in_flight > kMostFrames || now_ms() - began_ms > deadline.remaining_ms() / 3)
      break;
    const double fps = add(lane).fps;
    fruitless = fps > best_fps * (1 + kWorthwhileGain) ? 0 : fruitless + 1;
    best_fps = std::max(best_fps, fps);
  }
  return first;
}

std::vector<int> LanePool::fill(int slowest, const std::vector<int>& preferred) const {
  std::vector<int> chosen = {slowest};
  UnitSet taken = entries_[slowest].units;
  for (const int other : preferred) {
    const Entry& entry = entries_[other];
    if ((entry.units & taken).any() ||
        entry.score.latency_ms > entries_[slowest].score.latency_ms * (1 + 1e-9)) {
      continue;
    }
    chosen.push_back(other);
    taken |= entry.units;
  }
  // A frame alone goes to the first lane, so that is the quickest.
  std::ranges::sort(chosen, {}, [&](int i) { return std::pair(entries_[i].score.latency_ms, i); });
  return chosen;
}

std::vector<Plan> LanePool::plans(bool replicas) const {
  const auto ranked = [&](auto cost) {
    std::vector<int> order = indices(isize(entries_));
    std::ranges::stable_sort(order, {}, [&](int i) { return cost(entries_[i]); });
    return order;
  };
  std::set<std::vector<int>> choices;
  for (int i = 0; i < isize(entries_); ++i) choices.insert({i});
  if (replicas) {
    for (const std::vector<int>& preferred :
         {ranked([](const Entry& e) { return e.score.period_ms; }),
          ranked([](const Entry& e) { return e.score.period_ms * e.units.count(); }),
          ranked([](const Entry& e) { return std::pair(e.units.count(), e.score.period_ms); })}) {
      for (int i = 0; i < isize(entries_); ++i) choices.insert(fill(i, preferred));
    }
  }
  std::vector<Plan> plans;
  for (const std::vector<int>& choice : choices) {
    Plan& plan = plans.emplace_back();
    std::vector<LaneScore> scores;
    for (const int i : choice) {
      plan.lanes.push_back(entries_[i].lane);
      scores.push_back(entries_[i].score);
    }
    plan.predicted = combine(table_, scores);
  }
  std::ranges::stable_sort(plans, {}, [](const Plan& plan) {
    size_t cuts = 0;
    for (const Lane& lane : plan.lanes) cuts += lane.tasks.size() - 1;
    return cuts;
  });
  return plans;
}

}  // namespace parapipe
