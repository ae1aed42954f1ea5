#include "runtime/stats_keeper.h"

#include <utility>

#include "base/stats.h"

namespace parapipe {
namespace {

constexpr size_t kLatenciesKept = 1024;
constexpr double kStatsPeriodMs = 5000;

std::optional<double> drift_of(double observed_ms, double expected_ms) {
  return expected_ms > 0 ? std::optional(observed_ms / expected_ms - 1) : std::nullopt;
}

}  // namespace

StatsKeeper::StatsKeeper(std::string stream, const PlanSet& set, double deadline_ms)
    : set_(set), deadline_ms_(deadline_ms), totals_{.stream = std::move(stream)} {
  std::vector<std::string> names;
  for (const RunnablePlan& plan : set.plans) {
    units_.emplace_back();
    for (const std::string& name : plan.scope.unit_names)
      units_.back().push_back(intern(names, name));
  }
  for (std::string& name : names) totals_.units.push_back({std::move(name)});
  earlier_.units = present_.units = std::vector<Times>(names.size());
}

void StatsKeeper::note_submission(double now_ms) {
  if (totals_.submitted++ == 0) earlier_.began_ms = present_.began_ms = now_ms;
}

void StatsKeeper::note_admission(int plan) {
  if (std::exchange(plan_, plan) != plan) ++totals_.plan_switches;
}

void StatsKeeper::note_delivery(const Outcome& outcome) {
  begin_period_if_due(outcome.delivered_ms);
  const RunnablePlan& plan = set_.plans[outcome.plan];
  const bool is_compared = outcome.error.empty() && !plan.expected.task_ms.empty();
  const int first_task = first_task_of_lane(plan.plan, outcome.lane);
  for (const TaskRun& run : outcome.runs) {
    const double ms = run.end_ms - run.start_ms;
    for (const int own : plan.scope.units[plan.plan.lanes[run.lane].tasks[run.task].processor]) {
      const int unit = units_[outcome.plan][own];
      totals_.units[unit].busy_s += ms / 1000;
      Times& times = present_.units[unit];
      times.busy_ms += ms;
      if (!is_compared) continue;
      times.compared_ms += ms;
      times.expected_ms += plan.expected.task_ms[first_task + run.task];
    }
  }

  if (!outcome.error.empty()) {
    ++totals_.failed;
    return;
  }
  const double latency_ms = outcome.delivered_ms - outcome.handed_in_ms;
  if (latencies_ms_.size() < kLatenciesKept) latencies_ms_.emplace_back();
  latencies_ms_[totals_.frames++ % kLatenciesKept] = latency_ms;
  totals_.total_latency_ms += latency_ms;
  if (latency_ms > deadline_ms_) ++totals_.missed_deadlines;
}

void StatsKeeper::begin_period_if_due(double now_ms) {
  while (now_ms >= present_.began_ms + kStatsPeriodMs) {
    earlier_ = present_;
    std::ranges::fill(present_.units, Times{});
    present_.began_ms = std::max(present_.began_ms + kStatsPeriodMs, now_ms - kStatsPeriodMs);
  }
}

StatsKeeper::Snapshot StatsKeeper::snapshot(double now_ms) {
  begin_period_if_due(now_ms);
  Stats stats = totals_;
  stats.plan = describe(set_.plans[plan_].plan, set_.plans[plan_].scope);

  Times all;
  for (int unit = 0; unit < isize(stats.units); ++unit) {
    const Times& earlier = earlier_.units[unit];
    const Times& present = present_.units[unit];
    const double busy_ms = earlier.busy_ms + present.busy_ms;
    const double compared_ms = earlier.compared_ms + present.compared_ms;
    const double expected_ms = earlier.expected_ms + present.expected_ms;

    if (busy_ms > 0) stats.units[unit].load = std::min(1.0, busy_ms / (now_ms - earlier_.began_ms));
    stats.units[unit].drift = drift_of(compared_ms, expected_ms);
    all.compared_ms += compared_ms;
    all.expected_ms += expected_ms;
  }
  stats.drift = drift_of(all.compared_ms, all.expected_ms);
  return {std::move(stats), latencies_ms_};
}

Stats StatsKeeper::Snapshot::with_percentiles() && {
  if (!latencies_ms.empty()) {
    stats.p50_ms = quantile(latencies_ms, 0.5);
    stats.p95_ms = quantile(latencies_ms, 0.95);
    stats.p99_ms = quantile(latencies_ms, 0.99);
  }
  return std::move(stats);
}

}  // namespace parapipe
