#include "runtime/plan_chooser.h"

#include <utility>

#include "base/stats.h"

namespace parapipe {
namespace {

/// There is a backlog when so many frames wait at once, or when so many in a row have had to wait.
constexpr int kWaitingForBacklog = 2;
constexpr int kWaitsForBacklog = 3;

/// The backlog is over after so many calm frames in a row, and a frame that finds the runner empty
/// counts for all of them. After a pause this long, that is so whatever the patience.
constexpr int kCalmFrames = 3;
constexpr double kCalmPauseMs = 100;
/// If a backlog is back within so many frames, for each step of patience, the patience doubles.
constexpr int kFramesToProveCalm = 12;
constexpr int kMostPatience = 32;
/// The plan for latency counts as keeping up only with this much to spare.
constexpr double kSpareRate = 1.15;

/// A processor's speed is judged over stretches of at least so many frames and so much time. It
/// counts as slow after two in a row, and as recovered after one.
constexpr int kFramesInAStretch = 3;
constexpr double kStretchMs = 300;
constexpr double kSlowFrom = 1.4;
constexpr double kRecoveredBelow = 1.2;

/// For how long a processor that is no longer used is still taken to be slow.
constexpr double kShortestMemoryMs = 4000;
constexpr double kLongestMemoryMs = 64'000;

/// The factor by which another plan must promise to be better.
constexpr double kWorthwhileGain = 1.25;

}  // namespace

PlanChooser::PlanChooser(const PlanSet& set) : set_(set) {
  std::vector<std::string> unit_names;
  for (const RunnablePlan& plan : set.plans) {
    PlanFacts& facts = facts_.emplace_back(
        PlanFacts{.state = plan.programs ? PlanState::kLoaded : PlanState::kSpare,
                  .is_warm = std::vector<bool>(plan.plan.lanes.size())});
    if (set.plans.size() == 1) return;

    for (int p = 0; p < plan.scope.processor_count(); ++p) {
      const UnitSet units = units_among(unit_names, plan.scope, p);
      const auto known = std::ranges::find(watches_, units, &Watch::units);
      facts.watches.push_back(static_cast<int>(known - watches_.begin()));
      if (known == watches_.end())
        watches_.push_back({.units = units, .memory_ms = kShortestMemoryMs});
    }
  }
  for (int plan = 0; plan < isize(facts_); ++plan) estimate(plan);
}

void PlanChooser::note_arrival(int ahead, double now_ms) {
  if (facts_.size() == 1) return;
  const bool has_forgotten = forget_old_slowdowns(now_ms);
  if (follow_load(ahead, now_ms) || has_forgotten) choose();
}

/// Returns whether a backlog has begun or ended.
bool PlanChooser::follow_load(int ahead, double now_ms) {
  const int waiting = ahead + 1 - frames_in_flight(set_.plans[current_].plan);
  const double pause_ms = now_ms - std::exchange(latest_arrival_ms_, now_ms);
  ++arrivals_in_state_;

  const double period_ms = kSpareRate * facts_.front().period_ms;
  const bool would_have_room = period_ms > 0 && now_ms >= would_have_room_ms_;
  would_have_room_ms_ = std::clamp(would_have_room_ms_, now_ms, now_ms + period_ms) + period_ms;

  if (has_backlog_) {
    if (ahead == 0) {
      streak_ += kCalmFrames;
    } else {
      streak_ = waiting <= 0 && would_have_room ? streak_ + 1 : 0;
    }
    has_left_at_a_pause_ = ahead == 0 && pause_ms > kCalmPauseMs;
    if (streak_ < patience_ * kCalmFrames && !has_left_at_a_pause_) return false;
  } else {
    streak_ = waiting > 0 ? streak_ + 1 : 0;
    if (waiting < kWaitingForBacklog && streak_ < kWaitsForBacklog) return false;
    const bool came_back_soon = arrivals_in_state_ <= int64_t{kFramesToProveCalm} * patience_;
    patience_ =
        came_back_soon && !has_left_at_a_pause_ ? std::min(2 * patience_, kMostPatience) : 1;
  }

  has_backlog_ = !has_backlog_;
  streak_ = 0;
  arrivals_in_state_ = 0;
  return true;
}

void PlanChooser::note_frame(const Outcome& outcome, double now_ms) {
  const RunnablePlan& plan = set_.plans[outcome.plan];
  PlanFacts& facts = facts_[outcome.plan];
  if (facts_.size() == 1 || plan.expected.task_ms.empty()) return;
  if (!facts.is_warm[outcome.lane]) {
    facts.is_warm[outcome.lane] = true;
    return;
  }

  // A neighbour may keep a task from starting, so its time counts from when it could have.
  const int first_task = first_task_of_lane(plan.plan, outcome.lane);
  for (const TaskRun& run : outcome.runs) {
    Watch& watch = watches_[facts.watches[plan.plan.lanes[run.lane].tasks[run.task].processor]];
    if (watch.frames == 0) watch.began_ms = run.ready_ms;
    if (std::exchange(watch.latest_frame, run.frame) != run.frame) ++watch.frames;
    watch.observed_ms += run.end_ms - run.ready_ms;
    watch.expected_ms += plan.expected.task_ms[first_task + run.task];
  }

  bool has_changed = false;
  for (Watch& watch : watches_) has_changed |= watch.end_stretch_if_due(now_ms);
  if (has_changed) choose();
}

bool PlanChooser::Watch::end_stretch_if_due(double now_ms) {
  if (frames < kFramesInAStretch || now_ms - began_ms < kStretchMs) return false;

  // What it takes to wake a worker says nothing about the speed of a very small task.
  constexpr double kWakingMs = 0.1;
  const double ratio = observed_ms / (expected_ms + frames * kWakingMs);
  const double lasting = std::min(ratio, std::exchange(last_ratio, ratio));
  frames = 0;
  observed_ms = expected_ms = 0;

  const bool was_slow = slowdown > 1;
  if (lasting >= (was_slow ? kRecoveredBelow : kSlowFrom)) {
    slowdown = lasting;
    forget_at_ms = now_ms + memory_ms;
    return true;
  }
  slowdown = 1;
  forget_at_ms = kInfinity;
  memory_ms = kShortestMemoryMs;
  return was_slow;
}

/// Returns whether there were any. Their last ratios stay, so one stretch can confirm them again.
bool PlanChooser::forget_old_slowdowns(double now_ms) {
  bool has_any = false;
  for (Watch& watch : watches_) {
    if (now_ms < watch.forget_at_ms) continue;
    watch = {.units = watch.units,
             .memory_ms = std::min(2 * watch.memory_ms, kLongestMemoryMs),
             .last_ratio = watch.last_ratio};
    has_any = true;
  }
  return has_any;
}

/// A slow core slows its teams. A slow team does not tell which of its cores is to blame, so each
/// of those is taken to be well until it has been tried.
double PlanChooser::slowdown_of(const UnitSet& units) const {
  double slowdown = 1;
  for (const Watch& watch : watches_) {
    if ((watch.units & ~units).none()) slowdown = std::max(slowdown, watch.slowdown);
  }
  return slowdown;
}

/// A lone frame goes to the first lane, and is slowed as that lane's tasks are on average. Each
/// lane's rate follows its busiest unit.
void PlanChooser::estimate(int index) {
  const RunnablePlan& plan = set_.plans[index];
  PlanFacts& facts = facts_[index];
  if (plan.expected.task_ms.empty()) return;

  constexpr double kShortestMs = 1e-9;
  double usual_rate = 0;
  double present_rate = 0;
  for (int task = 0; const Lane& lane : plan.plan.lanes) {
    std::vector<double> usual_ms(plan.scope.unit_count(), kShortestMs);
    std::vector<double> present_ms = usual_ms;
    for (const Task& listed : lane.tasks) {
      const double ms = plan.expected.task_ms[task++];
      const double slowdown = slowdown_of(watches_[facts.watches[listed.processor]].units);
      for (const int unit : plan.scope.units[listed.processor]) {
        usual_ms[unit] += ms;
        present_ms[unit] += slowdown * ms;
      }
    }

    if (usual_rate == 0)
      facts.latency_ms = plan.expected.latency_ms * sum(present_ms) / sum(usual_ms);
    usual_rate += 1 / std::ranges::max(usual_ms);
    present_rate += 1 / std::ranges::max(present_ms);
  }
  facts.period_ms = 1000 / plan.expected.fps * usual_rate / present_rate;
}

int PlanChooser::best_plan(bool may_be_spare) const {
  const auto cost_ms = [&](int plan) {
    const PlanFacts& facts = facts_[plan];
    const bool is_at_hand =
        facts.state == PlanState::kLoaded || (may_be_spare && facts.state == PlanState::kSpare);
    if (!is_at_hand || facts.period_ms == 0) return kInfinity;
    return has_backlog_ ? facts.period_ms : facts.latency_ms;
  };

  const int usual = has_backlog_ ? set_.for_backlog : 0;
  const bool is_any_slow = std::ranges::any_of(watches_, [](auto& w) { return w.slowdown > 1; });
  if (!is_any_slow || cost_ms(usual) == kInfinity) return usual;

  // A plan that has taken over stays for as long as it is any better than the usual one.
  const int holder = cost_ms(current_) < cost_ms(usual) ? current_ : usual;
  const int best = std::ranges::min(indices(isize(facts_)), {}, cost_ms);
  return kWorthwhileGain * cost_ms(best) < cost_ms(holder) ? best : holder;
}

void PlanChooser::choose() {
  for (int plan = 0; plan < isize(facts_); ++plan) estimate(plan);
  current_ = best_plan(/*may_be_spare=*/false);
  const int wanted = best_plan(/*may_be_spare=*/true);
  to_load_ = facts_[wanted].state == PlanState::kSpare ? wanted : kNone;
}

void PlanChooser::note_loading_ended(int plan, bool has_succeeded) {
  facts_[plan].state = has_succeeded ? PlanState::kLoaded : PlanState::kUnusable;
  choose();
}

}  // namespace parapipe
