#include "planner/mappers/schedule.h"

#include <utility>

#include "schedule/simulate.h"

namespace parapipe {
namespace {

/// Sums taken in another order differ in their last digits.
bool at_most(double a, double b) { return a <= b * (1 + 1e-12); }

Schedule sorted_by_start(const CostTable& table, Schedule schedule) {
  const Timing timing(table, schedule);
  std::vector<int> order = indices(isize(schedule));
  std::ranges::stable_sort(order, {}, [&](int task) { return timing.start_ms[task]; });
  Schedule sorted;
  sorted.reserve(order.size());
  for (const int task : order) sorted.push_back(std::move(schedule[task]));
  return sorted;
}

/// One pass over the tasks. A task that joins an earlier one takes over its operators, start and
/// readers, and keeps its own place in the list.
class Joiner {
 public:
  Joiner(const CostTable& table, Schedule schedule)
      : table_(table),
        tasks_(std::move(schedule)),
        timing_(table, tasks_),
        holder_(indices(isize(tasks_))),
        readers_(tasks_.size()),
        was_read_(tasks_.size(), false),
        last_on_unit_(table.unit_count(), kNone) {
    for (int task = 0; task < isize(tasks_); ++task) place(task);
    std::erase_if(tasks_, [](const Task& task) { return task.operators.empty(); });
  }

  Schedule result() { return std::move(tasks_); }

 private:
  int holder(int task) {
    while (holder_[task] != task) task = holder_[task] = holder_[holder_[task]];
    return task;
  }

  /// The longest path onwards through these readers, other than `except`.
  double onwards_ms(const std::vector<Arc>& readers, int processor, int except) const {
    double longest = 0;
    for (const Arc& arc : readers) {
      if (arc.node == except) continue;
      longest =
          std::max(longest, table_.delay_ms(processor, tasks_[arc.node].processor, arc.bytes) +
                                timing_.remaining_ms[arc.node]);
    }
    return longest;
  }

  void place(int task) {
    const int processor = tasks_[task].processor;
    const std::vector<int>& units = table_.units[processor];
    int before = last_on_unit_[units.front()];
    double free_ms = 0;
    for (const int unit : units) {
      if (last_on_unit_[unit] != before) before = kNone;
      if (last_on_unit_[unit] != kNone)
        free_ms = std::max(free_ms, timing_.end_ms[last_on_unit_[unit]]);
      last_on_unit_[unit] = task;
    }
    double arrival_ms = 0;  // of the inputs from other processors
    for (const Arc& arc : timing_.inputs.predecessors(task)) {
      const int source = holder(arc.node);
      if (source == before && tasks_[source].processor == processor) continue;
      was_read_[source] = true;
      arrival_ms =
          std::max(arrival_ms, timing_.end_ms[source] +
                                   table_.delay_ms(tasks_[source].processor, processor, arc.bytes));
    }
    const double duration_ms = timing_.end_ms[task] - timing_.start_ms[task];
    timing_.start_ms[task] = std::max(free_ms, arrival_ms);
    timing_.end_ms[task] = timing_.start_ms[task] + duration_ms;
    const auto successors = timing_.inputs.successors(task);
    readers_[task].assign(successors.begin(), successors.end());
    if (before == kNone || tasks_[before].processor != processor || was_read_[before]) return;

    const double start_ms = std::max(timing_.start_ms[before], arrival_ms);
    const double end_ms = start_ms + (timing_.end_ms[before] - timing_.start_ms[before]) +
                          duration_ms - table_.processors[processor].task_ms;
    const double after_first_ms = onwards_ms(readers_[before], processor, task);
    const double after_second_ms = std::max(0.0, timing_.remaining_ms[task] - duration_ms);
    if (!at_most(end_ms + std::max(after_first_ms, after_second_ms),
                 std::max(timing_.end_ms[before] + after_first_ms,
                          timing_.end_ms[task] + after_second_ms))) {
      return;
    }
    holder_[before] = task;
    timing_.start_ms[task] = start_ms;
    timing_.end_ms[task] = end_ms;
    std::ranges::copy_if(readers_[before], std::back_inserter(readers_[task]),
                         [&](const Arc& arc) { return arc.node != task; });
    std::ranges::copy(tasks_[task].operators, std::back_inserter(tasks_[before].operators));
    tasks_[task].operators = std::exchange(tasks_[before].operators, {});
  }

  const CostTable& table_;
  Schedule tasks_;
  Timing timing_;
  std::vector<int> holder_;
  std::vector<std::vector<Arc>> readers_;
  std::vector<bool> was_read_;
  std::vector<int> last_on_unit_;
};

}  // namespace

Timing::Timing(const CostTable& table, const Schedule& schedule)
    : inputs(task_graph(schedule, table.dag)),
      start_ms(schedule.size()),
      end_ms(schedule.size()),
      remaining_ms(schedule.size()) {
  std::vector<double> unit_ms(table.unit_count(), 0);
  for (int task = 0; task < isize(schedule); ++task) {
    const int processor = schedule[task].processor;
    double& start = start_ms[task];
    for (const int unit : table.units[processor]) start = std::max(start, unit_ms[unit]);
    for (const Arc& arc : inputs.predecessors(task)) {
      const double delay = table.delay_ms(schedule[arc.node].processor, processor, arc.bytes);
      start = std::max(start, end_ms[arc.node] + delay);
    }
    end_ms[task] = start + task_duration_ms(table, schedule[task]);
    for (const int unit : table.units[processor]) unit_ms[unit] = end_ms[task];
    latency_ms = std::max(latency_ms, end_ms[task]);
  }
  std::ranges::fill(unit_ms, 0);
  for (int task = isize(schedule) - 1; task >= 0; --task) {
    const int processor = schedule[task].processor;
    double after = 0;
    for (const int unit : table.units[processor]) after = std::max(after, unit_ms[unit]);
    for (const Arc& arc : inputs.successors(task)) {
      const double delay = table.delay_ms(processor, schedule[arc.node].processor, arc.bytes);
      after = std::max(after, delay + remaining_ms[arc.node]);
    }
    remaining_ms[task] = end_ms[task] - start_ms[task] + after;
    for (const int unit : table.units[processor]) unit_ms[unit] = remaining_ms[task];
  }
}

double cost_ms(const CostTable& table, const Schedule& schedule, double ms_per_mj) {
  const double latency_ms = Timing(table, schedule).latency_ms;
  return ms_per_mj > 0 ? latency_ms + ms_per_mj * active_mj(table, schedule) : latency_ms;
}

Schedule cheapest(const CostTable& table, std::vector<Schedule> schedules) {
  std::vector<double> costs;
  costs.reserve(schedules.size());
  for (const Schedule& schedule : schedules) costs.push_back(cost_ms(table, schedule));
  return std::move(schedules.at(std::ranges::min_element(costs) - costs.begin()));
}

Schedule join_tasks(const CostTable& table, Schedule schedule) {
  return Joiner(table, sorted_by_start(table, std::move(schedule))).result();
}

Schedule task_for_each(const std::vector<int>& order, const std::vector<int>& processor_of) {
  Schedule schedule;
  schedule.reserve(order.size());
  for (const int op : order) schedule.push_back({processor_of[op], {op}, 0});
  return schedule;
}

Schedule expand(Schedule schedule, const std::vector<std::vector<int>>& groups,
                const std::vector<int>& processors) {
  for (Task& task : schedule) {
    std::vector<int> operators;
    for (const int group : task.operators)
      std::ranges::copy(groups[group], std::back_inserter(operators));
    task.operators = std::move(operators);
    task.processor = processors[task.processor];
  }
  return schedule;
}

}  // namespace parapipe
