#include "planner/mappers/schedule.h"

#include <iterator>
#include <utility>

namespace parapipe {
namespace {

/// Allows for sums that were taken in another order, and so differ in their last digits.
bool is_at_most(double a, double b) { return a <= b * (1 + 1e-12); }

Schedule sorted_by_start(const CostTable& table, Schedule schedule) {
  const Timing timing = time_one_frame(table, schedule);
  std::vector<int> order = indices(isize(schedule));
  std::ranges::stable_sort(order, {}, [&](int task) { return timing.tasks[task].start_ms; });

  Schedule sorted;
  sorted.reserve(order.size());
  for (const int task : order) sorted.push_back(std::move(schedule[task]));
  return sorted;
}

/// Joins tasks in one pass over a schedule.
///
/// Joining two neighbours on a processor saves a dispatch and the transfer between them. But the
/// first must then wait for the second's inputs, and the first's readers for the second's work.
/// Timing the whole schedule for each possible join would take quadratic time. Instead, the longest
/// path onwards from each task is found once, beforehand, and a join is made only if the longest
/// path through the pair does not grow. Later joins can only shorten those onward paths, so the
/// test is safe, though it may miss a join that lengthens only a path with time to spare.
///
/// The later task of a pair absorbs the earlier one, and keeps its own place in the list.
class Joiner {
 public:
  Joiner(const CostTable& table, Schedule schedule)
      : table_(table),
        tasks_(std::move(schedule)),
        graph_(task_graph(tasks_, table.dag)),
        remaining_ms_(remaining_path_ms(table, tasks_)),
        units_(table),
        last_on_unit_(table.unit_count(), kNone),
        readers_(table.processor_count()),
        runs_(tasks_.size()),
        absorbed_by_(indices(isize(tasks_))),
        was_read_(tasks_.size(), false) {
    for (int task = 0; task < isize(tasks_); ++task) place(task);
    std::erase_if(tasks_, [](const Task& task) { return task.operators.empty(); });
  }

  Schedule result() { return std::move(tasks_); }

 private:
  struct Reader {
    int task;
    /// The transfer to it, and the longest path onwards from its start.
    double path_ms;
  };

  /// The task that now holds this one's operators.
  int holder_of(int task) {
    while (absorbed_by_[task] != task) {
      absorbed_by_[task] = absorbed_by_[absorbed_by_[task]];  // shortens the path for next time
      task = absorbed_by_[task];
    }
    return task;
  }

  /// The processor's latest task, or kNone if another processor has used one of its units since.
  int previous_on(int processor) const {
    const std::vector<int>& units = table_.units[processor];
    const int last = last_on_unit_[units.front()];
    if (last == kNone || tasks_[last].processor != processor) return kNone;
    const auto is_last_there = [&](int unit) { return last_on_unit_[unit] == last; };
    return std::ranges::all_of(units, is_last_there) ? last : kNone;
  }

  /// The longest path from the end of the processor's latest task through the readers that are
  /// listed after `task`. Any earlier reader has been joined with it.
  double path_through_readers_ms(int processor, int task) {
    std::vector<Reader>& readers = readers_[processor];
    while (!readers.empty() && readers.front().task <= task) {
      std::ranges::pop_heap(readers, {}, &Reader::path_ms);
      readers.pop_back();
    }
    return readers.empty() ? 0 : readers.front().path_ms;
  }

  /// Notes the readers of the task that has become its processor's latest.
  void add_readers(int task) {
    const int processor = tasks_[task].processor;
    for (const Arc& arc : graph_.successors(task)) {
      const double delay_ms = transfer_ms(table_, processor, tasks_[arc.node].processor, arc);
      readers_[processor].push_back({arc.node, delay_ms + remaining_ms_[arc.node]});
      std::ranges::push_heap(readers_[processor], {}, &Reader::path_ms);
    }
  }

  /// Times the task, and joins it with the one before it on its processor if that is safe.
  void place(int task) {
    const int processor = tasks_[task].processor;
    const int previous = previous_on(processor);

    double from_previous_ms = 0;  // when the inputs arrive
    double from_others_ms = 0;
    for (const Arc& arc : graph_.predecessors(task)) {
      const int source = holder_of(arc.node);
      const double arrival_ms =
          runs_[source].end_ms + transfer_ms(table_, tasks_[source].processor, processor, arc);
      if (source == previous) {
        from_previous_ms = std::max(from_previous_ms, arrival_ms);
      } else {
        from_others_ms = std::max(from_others_ms, arrival_ms);
        was_read_[source] = true;
      }
    }

    runs_[task] = units_.next_task(processor, std::max(from_previous_ms, from_others_ms),
                                   task_duration_ms(table_, tasks_[task]));

    // A task that has been read already must keep its place in the list, ahead of that reader.
    const bool is_joined =
        previous != kNone && !was_read_[previous] && join_if_safe(previous, task, from_others_ms);
    if (!is_joined) readers_[processor].clear();
    add_readers(task);

    units_.occupy(processor, runs_[task].end_ms);
    for (const int unit : table_.units[processor]) last_on_unit_[unit] = task;
  }

  /// `arrival_ms` is when the inputs of `second` arrive from tasks other than `first`.
  bool join_if_safe(int first, int second, double arrival_ms) {
    const double duration_ms = task_duration_ms(table_, tasks_[second]);
    const double added_ms = duration_ms - dispatch_ms(table_, tasks_[second].processor);
    const Interval joined = extended_task(runs_[first], arrival_ms, added_ms);

    const double after_first_ms = path_through_readers_ms(tasks_[second].processor, second);
    const double after_second_ms = std::max(0.0, remaining_ms_[second] - duration_ms);
    const double path_apart_ms =
        std::max(runs_[first].end_ms + after_first_ms, runs_[second].end_ms + after_second_ms);
    const double path_joined_ms = joined.end_ms + std::max(after_first_ms, after_second_ms);
    if (!is_at_most(path_joined_ms, path_apart_ms)) return false;

    absorbed_by_[first] = second;
    runs_[second] = joined;
    std::ranges::copy(tasks_[second].operators, std::back_inserter(tasks_[first].operators));
    tasks_[second].operators = std::exchange(tasks_[first].operators, {});
    return true;
  }

  const CostTable& table_;
  Schedule tasks_;
  /// Which tasks feed which, and each one's longest path onwards, before any join.
  Dag graph_;
  std::vector<double> remaining_ms_;

  UnitTimes units_;
  std::vector<int> last_on_unit_;
  /// By processor: the readers of its latest task, as a heap with the longest path on top. A task
  /// may absorb thousands of others, so its readers must not be searched or copied for each.
  std::vector<std::vector<Reader>> readers_;

  /// By task, for those that have been placed.
  std::vector<Interval> runs_;
  std::vector<int> absorbed_by_;
  std::vector<bool> was_read_;
};

}  // namespace

double cost_ms(const CostTable& table, const Schedule& schedule, double ms_per_mj) {
  const double latency_ms = time_one_frame(table, schedule).latency_ms;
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
    for (const int group : task.operators) {
      std::ranges::copy(groups[group], std::back_inserter(operators));
    }
    task.operators = std::move(operators);
    task.processor = processors[task.processor];
  }
  return schedule;
}

}  // namespace parapipe
