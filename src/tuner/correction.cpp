#include "tuner/correction.h"

#include <span>

#include "base/stats.h"
#include "formats/parts.h"
#include "schedule/simulate.h"

namespace parapipe {

TimedLane with_measured_times(Lane lane, const std::vector<TaskRun>& runs) {
  using Runs = std::span<const TaskRun>;
  const size_t tasks = lane.tasks.size();
  std::vector<Runs> frames;
  for (size_t at = 0; at < runs.size(); at += tasks)
    frames.push_back(Runs(runs).subspan(at, tasks));
  const auto began_ms = [](Runs frame) {
    return std::ranges::min(frame, {}, &TaskRun::ready_ms).ready_ms;
  };
  std::ranges::sort(frames, {}, [&](Runs frame) { return frame.back().end_ms - began_ms(frame); });
  frames.resize(frames.size() - frames.size() / 3);
  TimedLane timed{std::move(lane), std::vector<double>(tasks, 0), std::vector<double>(tasks, 0)};
  for (const Runs frame : frames) {
    const double origin_ms = began_ms(frame);
    for (const TaskRun& run : frame) {
      timed.start_ms[run.task] += (run.start_ms - origin_ms) / isize(frames);
      timed.end_ms[run.task] += (run.end_ms - origin_ms) / isize(frames);
    }
  }
  return timed;
}

void correct_by_runs(CostTable& table, const std::vector<TimedLane>& lanes) {
  constexpr double kTiny = 1e-9;
  std::vector<double> real_ms(table.processor_count(), kTiny);
  std::vector<double> expected_ms = real_ms;
  Grid<double> sums(table.operator_count(), table.processor_count(), 0);  // of the tasks' ratios
  Grid<int> counts(table.operator_count(), table.processor_count(), 0);
  for (const auto& [lane, start_ms, end_ms] : lanes) {
    const CostTable larger = with_parts(table, lane);
    const std::vector<int> behind = operators_behind(table.operator_count(), lane.splits);
    for (int t = 0; t < isize(lane.tasks); ++t) {
      const int p = lane.tasks[t].processor;
      const double predicted_ms = task_duration_ms(larger, lane.tasks[t]) + kTiny;
      real_ms[p] += end_ms[t] - start_ms[t];
      expected_ms[p] += predicted_ms;
      for (const int op : lane.tasks[t].operators) {
        sums[behind[op]][p] += (end_ms[t] - start_ms[t]) / predicted_ms;
        ++counts[behind[op]][p];
      }
    }
  }
  for (int p = 0; p < table.processor_count(); ++p) {
    // A few short tasks say little about the operators that it did not run.
    double unseen_ms = 0;
    for (int op = 0; op < table.operator_count(); ++op) {
      if (counts[op][p] == 0 && table.can_run(op, p)) unseen_ms += table.ms[op][p];
    }
    const double common = (real_ms[p] + unseen_ms) / (expected_ms[p] + unseen_ms);
    for (int op = 0; op < table.operator_count(); ++op) {
      const double own = counts[op][p] > 0 ? sums[op][p] / counts[op][p] : common;
      constexpr int kDigits = 5;
      const double factor = std::sqrt(own * common);  // half of the difference is noise
      if (!table.can_run(op, p)) continue;
      table.ms[op][p] = rounded(table.ms[op][p] * factor, kDigits);
      if (!std::isnan(table.mj[op][p]))
        table.mj[op][p] = rounded(table.mj[op][p] * factor, kDigits);
    }
  }
}

CostTable with_cautious_helpers(CostTable table) {
  constexpr double kCaution = 1.25;
  std::vector<int> singles = indices(table.processor_count());
  std::erase_if(singles, [&](int p) { return table.units[p].size() > 1; });
  const int fastest = std::ranges::min(singles, {}, [&](int p) {
    return task_duration_ms(table, uncut_lane(table.dag, p).tasks.front());
  });
  for (const int p : singles) {
    for (int op = 0; op < table.operator_count() && p != fastest; ++op) table.ms[op][p] *= kCaution;
  }
  return table;
}

}  // namespace parapipe
