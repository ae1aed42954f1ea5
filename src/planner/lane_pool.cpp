#include "planner/lane_pool.h"

#include <set>
#include <utility>

#include "base/clock.h"

namespace parapipe {
namespace {

/// Figures within this factor differ only by rounding.
constexpr double kRoundingFactor = 1 + 1e-9;

bool is_as_good(const LaneScore& a, const LaneScore& b) {
  const bool uses_more_energy = a.active_mj > b.active_mj * kRoundingFactor;  // false if unknown
  return a.latency_ms <= b.latency_ms * kRoundingFactor &&
         a.period_ms <= b.period_ms * kRoundingFactor && !uses_more_energy;
}

size_t cut_count(const PlanSketch& plan) {
  size_t cuts = 0;
  for (const ScoredLane* scored : plan.lanes) cuts += scored->lane.tasks.size() - 1;
  return cuts;
}

}  // namespace

bool LanePool::can_afford(const std::vector<Task>& tasks, int frames_in_flight) const {
  const int64_t jobs = most_quick_jobs(isize(tasks), frames_in_flight);
  return context_.can_afford(context_.price_ms(&WorkPrices::simulated_job, jobs));
}

Prediction LanePool::add(const Lane& lane) {
  ScoredLane entry{lane, score_lane(table_, lane, Effort::kQuick), units_of(lane, table_)};
  context_.charge(&WorkPrices::simulation_setup, graph_size(table_));
  context_.charge(&WorkPrices::simulated_job, entry.score.simulated_jobs);
  const Prediction alone = combine(table_, {entry.score});

  // Of two lanes with equal figures, the one with fewer tasks stays.
  const auto beats = [](const ScoredLane& a, const ScoredLane& b) {
    if (a.units != b.units || !is_as_good(a.score, b.score)) return false;
    return a.lane.tasks.size() <= b.lane.tasks.size() || !is_as_good(b.score, a.score);
  };
  if (std::ranges::none_of(entries_,
                           [&](const ScoredLane& other) { return beats(other, entry); })) {
    std::erase_if(entries_, [&](const ScoredLane& other) { return beats(entry, other); });
    entries_.push_back(std::move(entry));
  }
  return alone;
}

Prediction LanePool::add_with_more_frames(Lane lane, const SearchContext& budget) {
  const PipelineSettings& settings = budget.settings().pipelines;
  const double gain = 1 + settings.worthwhile_frame_gain;
  const double most_fps = 1000 / std::ranges::max(unit_loads_ms(table_, lane));

  // A deep lane with many tasks is slow to simulate, and a simulation cannot be stopped halfway.
  // The next depth takes about as long as all so far, and the front is simulated again at the end,
  // so we go on only while three times as much as we have used is left.
  const double work_before_ms = budget.work_done_ms();
  const double began_ms = now_ms();
  const auto can_afford_another = [&] {
    constexpr double kReserve = 3;
    if (kReserve * (budget.work_done_ms() - work_before_ms) > budget.work_left_ms()) return false;
    if (kReserve * (now_ms() - began_ms) < budget.deadline().remaining_ms()) return true;
    budget.note_cut_short();
    return false;
  };

  while (lane.frames_in_flight > 1 && !can_afford(lane.tasks, lane.frames_in_flight)) {
    lane.frames_in_flight -= std::max(1, lane.frames_in_flight / 4);
  }
  const Prediction as_given = add(lane);
  double best_fps = as_given.fps;
  int fruitless = 0;
  while (fruitless < settings.fruitless_depths && best_fps * gain < most_fps) {
    lane.frames_in_flight += std::max(1, lane.frames_in_flight / 4);
    if (lane.frames_in_flight > settings.most_frames_in_flight || !can_afford_another()) break;
    if (!can_afford(lane.tasks, lane.frames_in_flight)) break;

    const double fps = add(lane).fps;
    fruitless = fps > best_fps * gain ? 0 : fruitless + 1;
    best_fps = std::max(best_fps, fps);
  }
  return as_given;
}

std::vector<int> LanePool::with_replicas(int slowest, const std::vector<int>& preferred,
                                         double most_cores) const {
  const auto cores_kept_busy = [&](int i) {
    return combine(table_, {entries_[i].score}).cpu_cores();
  };
  double cores = most_cores < kInfinity ? cores_kept_busy(slowest) : 0;
  const double longest_ms = entries_[slowest].score.latency_ms * kRoundingFactor;
  std::vector<int> chosen = {slowest};
  UnitSet taken = entries_[slowest].units;
  for (const int other : preferred) {
    const ScoredLane& entry = entries_[other];
    if ((entry.units & taken).any() || entry.score.latency_ms > longest_ms) continue;
    if (most_cores < kInfinity) {
      if (cores + cores_kept_busy(other) > most_cores * kRoundingFactor) continue;
      cores += cores_kept_busy(other);
    }
    chosen.push_back(other);
    taken |= entry.units;
  }

  // A frame alone goes to the first lane, so that should be the quickest.
  std::ranges::sort(chosen, {}, [&](int i) { return std::pair(entries_[i].score.latency_ms, i); });
  return chosen;
}

std::vector<PlanSketch> LanePool::plans(bool replicas, double most_cores) const {
  std::set<std::vector<int>> choices;  // each is the entries of one plan
  for (int i = 0; i < isize(entries_); ++i) choices.insert({i});

  // Choosing the best set of replicas is a packing problem. We let each lane be the slowest of a
  // plan, which fixes the plan's latency, and fill the rest greedily in three orders: the highest
  // frame rate first, the highest frame rate for each unit first, and the fewest units first.
  const auto fill_in_order_of = [&](auto cost) {
    std::vector<int> preferred = indices(isize(entries_));
    std::ranges::stable_sort(preferred, {}, [&](int i) { return cost(entries_[i]); });
    for (int i = 0; i < isize(entries_); ++i) {
      choices.insert(with_replicas(i, preferred, kInfinity));
      if (most_cores < kInfinity) choices.insert(with_replicas(i, preferred, most_cores));
    }
  };
  if (replicas) {
    fill_in_order_of([](const ScoredLane& e) { return e.score.period_ms; });
    fill_in_order_of([](const ScoredLane& e) { return e.score.period_ms * e.units.count(); });
    fill_in_order_of(
        [](const ScoredLane& e) { return std::pair(e.units.count(), e.score.period_ms); });
  }

  std::vector<PlanSketch> plans;
  for (const std::vector<int>& choice : choices) {
    PlanSketch& plan = plans.emplace_back();
    std::vector<LaneScore> scores;
    for (const int i : choice) {
      plan.lanes.push_back(&entries_[i]);
      scores.push_back(entries_[i].score);
    }
    plan.predicted = combine(table_, scores);
  }
  std::ranges::stable_sort(plans, {}, cut_count);
  return plans;
}

}  // namespace parapipe
