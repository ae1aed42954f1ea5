#include "tuner/profile/uncut_timing.h"

#include "base/stats.h"
#include "runtime/measure.h"
#include "schedule/cost_model.h"
#include "tuner/budget.h"
#include "tuner/race.h"

namespace parapipe {
namespace {

constexpr double kLongestUncutTrialMs = 60;

Plan uncut_plan(const PlanScope& scope, int processor) {
  return {{uncut_lane(scope.dag, processor)}};
}

void warm_up(const Workbench& bench, Pipeline& pipeline, int processor) {
  if (processor == 0) {
    bench.plans.measure_running(pipeline, bench.frames.front());
  } else if (bench.plans.footprint().core_frame_ms >= kSlowFrameMs) {
    measure_one_frame(pipeline, bench.frames.front());
  }
}

/// A steady trial runs at least four frames, which is a waste if each is longer than the trial.
Trial uncut_trial(const Workbench& bench, const PlanScope& scope, int processor, double trial_ms) {
  const Plan plan = uncut_plan(scope, processor);
  const bool is_warm = bench.plans.is_loaded(plan);
  Pipeline& pipeline = bench.plans.load(scope, plan);
  const std::vector<Frame> frames = {bench.frames.front()};
  if (!is_warm) warm_up(bench, pipeline, processor);
  if (bench.plans.footprint().core_frame_ms < kSlowFrameMs) {
    return measure_trial(pipeline, frames, {1, trial_ms});
  }
  return measure_one_frame(pipeline, frames.front());
}

}  // namespace

std::map<int, double> time_uncut(const Workbench& bench, const PlanScope& scope,
                                 const std::vector<int>& processors, const Deadline& deadline,
                                 const Deadline& latest) {
  const double trial_ms = std::min(
      kLongestUncutTrialMs, deadline.remaining_ms() / (2 * kUncutRounds * isize(processors)));
  const double frames_ms = 2 * bench.plans.footprint().core_frame_ms;
  const auto cost_ms = [&](int p) {
    return bench.plans.ms_to_load(uncut_plan(scope, p)) + frames_ms;
  };

  std::map<int, std::vector<Trial>> trials;
  for (const int p : processors) {
    if (scope.units[p].size() > 1 && !can_afford(cost_ms(p), latest)) continue;
    trials[p].push_back(uncut_trial(bench, scope, p, trial_ms));
  }

  for (int round = 1; round < kUncutRounds; ++round) {
    double round_ms = 0;
    for (const auto& [p, of_processor] : trials) round_ms += cost_ms(p);
    if (round_ms >= deadline.remaining_ms()) break;
    for (auto& [p, of_processor] : trials) {
      of_processor.push_back(uncut_trial(bench, scope, p, trial_ms));
    }
  }

  // The machine's speed drifts, so each trial counts against the others of its round.
  std::vector<RoundScores> scores;
  for (const auto& [p, of_processor] : trials) {
    RoundScores& by_round = scores.emplace_back();
    for (const Trial& trial : of_processor) by_round[isize(by_round)] = median(trial.latencies_ms);
  }
  const std::map<int, double> slowness = slowness_of_rounds(scores);

  std::map<int, double> times_ms;
  for (int i = 0; const auto& [p, of_processor] : trials) {
    std::vector<double> scaled_ms;
    for (const auto& [round, ms] : scores[i++]) scaled_ms.push_back(ms / slowness.at(round));
    times_ms[p] = median(scaled_ms);
  }
  return times_ms;
}

double slowness_now(const Workbench& bench, const CostTable& table, int processor) {
  const Trial trial = uncut_trial(bench, table, processor, kLongestUncutTrialMs / 2);
  return median(trial.latencies_ms) / uncut_duration_ms(table, processor);
}

double time_uncut_again(const Workbench& bench, const PlanScope& scope, int processor,
                        double early_ms, const Deadline& deadline) {
  constexpr double kTrialMs = 50;
  constexpr int kMostTrials = 20;
  const Plan plan = uncut_plan(scope, processor);

  // A disturbance can only slow a trial down, so a moment's is no sign of a slower machine.
  std::vector<double> times_ms;
  const auto typical_ms = [&] { return quantile(times_ms, 0.25); };
  while (isize(times_ms) < kMostTrials &&
         bench.plans.ms_to_load(plan) + kTrialMs + 4 * early_ms < deadline.remaining_ms()) {
    times_ms.push_back(median(uncut_trial(bench, scope, processor, kTrialMs).latencies_ms));
    if (!differ_beyond_noise(early_ms, typical_ms())) break;
  }
  return times_ms.empty() ? 0 : typical_ms();
}

}  // namespace parapipe
