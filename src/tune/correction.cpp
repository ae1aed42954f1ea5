#include "tune/correction.h"

#include <map>

#include "estimate/simulate.h"
#include "support/stats.h"

namespace parapipe {

void correct_by_runs(CostTable& table, const Plan& plan, const std::vector<TaskRun>& runs) {
  constexpr double kTiny = 1e-9;
  std::map<std::pair<int, int>, std::vector<double>> samples_ms;  // by lane and task
  for (const TaskRun& run : runs)
    samples_ms[{run.lane, run.task}].push_back(run.end_ms - run.start_ms);

  std::vector<double> real_ms(table.processor_count(), kTiny);
  std::vector<double> expected_ms = real_ms;
  std::vector<std::pair<const Task*, double>> ratios;
  for (const auto& [place, samples] : samples_ms) {
    const Task& task = plan.lanes[place.first].tasks[place.second];
    const double predicted_ms = task_duration_ms(table, task) + kTiny;
    real_ms[task.processor] += median(samples);
    expected_ms[task.processor] += predicted_ms;
    ratios.emplace_back(&task, median(samples) / predicted_ms);
  }
  for (int p = 0; p < table.processor_count(); ++p) {
    for (int op = 0; op < table.operator_count(); ++op)
      table.ms[op][p] *= real_ms[p] / expected_ms[p];
  }
  for (const auto& [task, ratio] : ratios) {
    const int p = task->processor;
    const double own = std::sqrt(ratio * expected_ms[p] / real_ms[p]);  // half of it is noise
    for (const int op : task->operators) table.ms[op][p] *= own;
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
