#include "tuner/correction.h"

#include "calibration/time_fit.h"

namespace parapipe {

CostTable corrected_by_lanes(const CostTable& table, const std::vector<TimedLane>& lanes,
                             const Deadline& deadline) {
  std::vector<MeasuredRun> runs;
  for (const auto& [lane, start_ms, end_ms] : lanes) {
    RunFigures figures{.fps = 1000 / std::ranges::max(end_ms)};
    for (int task = 0; task < isize(end_ms); ++task) {
      figures.task_ms.push_back(end_ms[task] - start_ms[task]);
    }
    runs.push_back({Plan{{lane}}, std::move(figures)});
  }
  return fit_times(table, runs, UnseenTimes::kFollow, deadline);
}

CostTable corrected_by_plans(const CostTable& table, const std::vector<ScoredPlan>& plans,
                             const Deadline& deadline) {
  // More trials make a plan's figures surer, but only up to the error of the cost model itself.
  constexpr double kTrialsOfAWholeRun = 4;
  std::vector<MeasuredRun> runs;
  for (const ScoredPlan& scored : plans) {
    if (!scored.plan || !scored.measured) continue;
    const Measurement& measured = *scored.measured;
    runs.push_back({.plan = *scored.plan,
                    .measured = {measured.fps, measured.latency_ms},
                    .trust = 2 * measured.trials / (kTrialsOfAWholeRun + measured.trials)});
  }
  return runs.empty() ? table : fit_times(table, runs, UnseenTimes::kFollow, deadline);
}

}  // namespace parapipe
