#include "calibration/observations.h"

#include <map>

#include "formats/parts.h"
#include "schedule/simulate.h"

namespace parapipe {

std::vector<int> fitted_segments(const Dag& dag) {
  const int count = std::min(kFittedSegments, dag.size());
  std::vector<int> segments(dag.size());
  for (int position = 0; const int op : topological_order(dag)) {
    segments[op] = position++ * count / dag.size();
  }
  return segments;
}

std::vector<Observation> observed_times(const MeasuredRun& run, const std::vector<int>& segments) {
  using Kind = Observation::Kind;
  std::vector<Observation> observations = {{Kind::kFps}};
  if (run.measured.latency_ms) observations.push_back({Kind::kLatency});
  if (run.measured.task_ms.empty()) return observations;

  std::map<std::pair<int, int>, std::vector<int>> groups;  // by processor and segment
  for (int number = 0; const Lane& lane : run.plan.lanes) {
    const std::vector<int> behind = operators_behind(isize(segments), lane.splits);
    for (const Task& task : lane.tasks) {
      groups[{task.processor, segments[behind[task.operators.front()]]}].push_back(number++);
    }
  }
  for (auto& [place, tasks] : groups) observations.push_back({Kind::kTaskTime, std::move(tasks)});
  return observations;
}

double log_error(const Observation& observation, const RunFigures& predicted,
                 const RunFigures& measured) {
  const auto figure_in = [&](const RunFigures& figures) {
    using Kind = Observation::Kind;
    if (observation.kind == Kind::kFps) return figures.fps;
    if (observation.kind == Kind::kLatency) return figures.latency_ms.value();
    if (observation.kind == Kind::kWatts) return figures.watts.value();

    // With this much of the period added, a task that is too short to matter cannot be far off.
    constexpr double kNegligibleShare = 0.01;
    double ms = kNegligibleShare * 1000 / measured.fps;
    for (const int task : observation.tasks) ms += figures.task_ms[task];
    return ms;
  };
  return std::log(figure_in(predicted) / figure_in(measured));
}

RunFigures predict_quickly(const CostTable& table, const Plan& plan) {
  std::vector<LaneScore> scores;
  scores.reserve(plan.lanes.size());
  for (const Lane& lane : plan.lanes) scores.push_back(score_lane(table, lane, Effort::kQuick));

  const Prediction predicted = combine(table, scores);
  return {predicted.fps, predicted.latency_ms, predicted.power_w(), task_times_ms(scores)};
}

std::vector<int> number_the_cuts(const std::vector<MeasuredRun>& runs, bool by_clocks) {
  std::vector<const Plan*> cuts;
  std::vector<int> numbers;
  numbers.reserve(runs.size());
  for (const MeasuredRun& run : runs) {
    const auto is_same = [&](const Plan* cut) {
      return (!by_clocks || cut->clocks == run.plan.clocks) && cut->lanes == run.plan.lanes;
    };
    numbers.push_back(static_cast<int>(std::ranges::find_if(cuts, is_same) - cuts.begin()));
    if (numbers.back() == isize(cuts)) cuts.push_back(&run.plan);
  }
  return numbers;
}

}  // namespace parapipe
