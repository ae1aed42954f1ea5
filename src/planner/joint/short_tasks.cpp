#include "planner/joint/short_tasks.h"

#include <map>

#include "schedule/cost_model.h"

namespace parapipe {
namespace {

/// A cut is looked for from where a task has this fraction of its longest time.
constexpr double kShortestFraction = 0.6;

/// A tensor that must leave its blocked layout is converted twice, as well as handed over.
constexpr double kUnblockedWeight = 3;

/// For each position in `operators`, the bytes that would cross a cut just before it.
std::vector<double> bytes_across_cuts(const Dag& dag, const std::vector<int>& operators) {
  std::map<int, int> position_of;
  for (int i = 0; i < isize(operators); ++i) position_of[operators[i]] = i;

  std::vector<double> bytes(operators.size() + 1, 0);
  for (int i = 0; i < isize(operators); ++i) {
    int last_reader = i;
    double result_bytes = 0;
    for (const Arc& arc : dag.successors(operators[i])) {
      if (!position_of.contains(arc.node)) continue;
      last_reader = std::max(last_reader, position_of[arc.node]);
      result_bytes = std::max(result_bytes, arc.bytes * (arc.is_unblocked ? kUnblockedWeight : 1));
    }
    bytes[i + 1] += result_bytes;
    bytes[last_reader + 1] -= result_bytes;
  }
  std::partial_sum(bytes.begin(), bytes.end(), bytes.begin());
  return bytes;
}

/// The task's operators must be in dependency order.
void append_cut_task(const CostTable& table, const Task& task, double most_ms,
                     std::vector<Task>& tasks) {
  const std::vector<int>& operators = task.operators;
  const std::vector<double> bytes = bytes_across_cuts(table.dag, operators);
  const auto ms_at = [&](int i) { return operator_ms(table, operators[i], task.processor); };

  for (int first = 0; first < isize(operators);) {
    double ms = dispatch_ms(table, task.processor) + ms_at(first);
    int cheapest = kNone;
    int end = first + 1;
    for (;; ms += ms_at(end++)) {
      const bool is_cheaper = cheapest == kNone || bytes[end] <= bytes[cheapest];
      if (ms >= kShortestFraction * most_ms && is_cheaper) cheapest = end;
      if (end == isize(operators) || (ms + ms_at(end) > most_ms && ms_at(end) > 0)) break;
    }

    if (end < isize(operators) && cheapest != kNone) end = cheapest;
    tasks.push_back(
        {task.processor, {operators.begin() + first, operators.begin() + end}, task.stage});
    first = end;
  }
}

}  // namespace

Lane with_short_tasks(const CostTable& table, const Lane& lane, double most_ms) {
  const CostTable larger = lane.splits.empty() ? CostTable() : with_parts(table, lane);
  const CostTable& costs = lane.splits.empty() ? table : larger;
  const std::vector<int> positions = positions_in(topological_order(costs.dag));

  Lane cut{lane.frames_in_flight, {}, lane.splits};
  for (Task task : lane.tasks) {
    if (task_duration_ms(costs, task) <= most_ms) {
      cut.tasks.push_back(std::move(task));
      continue;
    }
    std::ranges::sort(task.operators, {}, [&](int op) { return positions[op]; });
    append_cut_task(costs, task, most_ms, cut.tasks);
  }
  return cut;
}

}  // namespace parapipe
