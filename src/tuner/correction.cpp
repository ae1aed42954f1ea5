#include "tuner/correction.h"

#include "base/stats.h"
#include "calibration/time_fit.h"
#include "schedule/simulate.h"
#include "tuner/profile/uncut_timing.h"

namespace parapipe {
namespace {

/// More trials make a plan's figures surer, but only up to the error of the cost model itself.
double trust_after(int trials) {
  constexpr double kTrialsOfAWholeRun = 4;
  return 2 * trials / (kTrialsOfAWholeRun + trials);
}

/// Profiling has timed the uncut model on each processor of the first engine, in turn, and has made
/// the operators' times add up to that. The finalists seldom repeat those runs, so the fit is given
/// them again. Otherwise it would blame those processors for what plans of many tasks lose.
///
/// They are scaled to the cores' present speed, which the uncut plans among `runs` show.
std::vector<MeasuredRun> runs_of_the_profile(const CostTable& table,
                                             const std::vector<MeasuredRun>& runs) {
  const auto is_uncut_on_cores = [&](const Lane& lane) {
    return lane.tasks.size() == 1 && !is_accelerator(table.processors[lane.tasks[0].processor]);
  };
  std::vector<double> speeds;
  for (const MeasuredRun& run : runs) {
    if (!std::ranges::all_of(run.plan.lanes, is_uncut_on_cores)) continue;
    speeds.push_back(run.measured.fps / predict(table, run.plan).fps);
  }
  if (speeds.empty()) return {};

  std::vector<MeasuredRun> profiled;
  for (int p = 0; p < table.processor_count(); ++p) {
    const Processor& processor = table.processors[p];
    if (is_accelerator(processor) || !table.can_run_all({p})) continue;
    if (processor.engine != table.processors.front().engine) continue;
    const Plan uncut{{uncut_lane(table.dag, p)}};
    profiled.push_back({.plan = uncut,
                        .measured = {median(speeds) * predict(table, uncut).fps},
                        .trust = trust_after(kUncutRounds)});
  }
  return profiled;
}

}  // namespace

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
  return fit_times(table, runs, StartingTable::kJustProfiled, deadline);
}

CostTable corrected_by_plans(const CostTable& table, const std::vector<ScoredPlan>& plans,
                             const Deadline& deadline) {
  std::vector<MeasuredRun> runs;
  for (const ScoredPlan& scored : plans) {
    if (!scored.plan || !scored.measured) continue;
    const Measurement& measured = *scored.measured;
    runs.push_back({.plan = *scored.plan,
                    .measured = {measured.fps, measured.latency_ms},
                    .trust = trust_after(measured.trials)});
  }
  if (runs.empty()) return table;
  std::ranges::move(runs_of_the_profile(table, runs), std::back_inserter(runs));
  return fit_times(table, runs, StartingTable::kJustProfiled, deadline);
}

}  // namespace parapipe
