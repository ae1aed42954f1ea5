#include "planner/mappers/window.h"

#include "planner/partition.h"
#include "schedule/simulate.h"

namespace parapipe {
namespace {

/// A schedule whose tasks are cut at both ends of a stretch, which then is tasks [first, last).
struct Divided {
  Schedule tasks;
  int first = 0;
  int last = 0;
};

Divided divide(const Schedule& schedule, Stretch stretch) {
  Divided divided;
  int position = 0;
  for (const Task& task : schedule) {
    for (int i = 0; i < isize(task.operators); ++i, ++position) {
      if (i == 0 || position == stretch.begin || position == stretch.end) {
        divided.tasks.push_back({task.processor, {}, 0});
      }
      divided.tasks.back().operators.push_back(task.operators[i]);
      if (position < stretch.begin) divided.first = isize(divided.tasks);
      if (position < stretch.end) divided.last = isize(divided.tasks);
    }
  }
  return divided;
}

Window open_window(const CostTable& table, const Divided& divided, std::vector<int>& operators) {
  const Schedule& tasks = divided.tasks;
  Window window;
  for (int t = divided.first; t < divided.last; ++t) {
    window.current.push_back({tasks[t].processor, {}, 0});
    for (const int op : tasks[t].operators) {
      window.current.back().operators.push_back(isize(operators));
      operators.push_back(op);
    }
  }
  const int processors = table.processor_count();
  window.table = project(table, singly(operators), indices(processors));
  window.release_ms = window.tail_ms = Grid<double>(isize(operators), processors, 0);
  window.read_later.assign(operators.size(), false);
  window.unit_release_ms = window.unit_tail_ms = std::vector<double>(table.unit_count(), 0);

  const Timing timing(table, tasks);
  for (int t = 0; t < divided.first; ++t) {
    for (const int unit : table.units[tasks[t].processor])
      window.unit_release_ms[unit] = timing.end_ms[t];
  }
  for (int t = isize(tasks) - 1; t >= divided.last; --t) {
    for (const int unit : table.units[tasks[t].processor])
      window.unit_tail_ms[unit] = timing.remaining_ms[t];
  }
  const std::vector<int> task_of = task_of_each_operator(tasks, table.operator_count());
  for (int i = 0; i < isize(operators); ++i) {
    for (const Arc& arc : table.dag.predecessors(operators[i])) {
      const int t = task_of[arc.node];
      for (int p = 0; p < processors && t < divided.first; ++p) {
        const double ms = timing.end_ms[t] + table.delay_ms(tasks[t].processor, p, arc.bytes);
        window.release_ms[i][p] = std::max(window.release_ms[i][p], ms);
      }
    }
    for (const Arc& arc : table.dag.successors(operators[i])) {
      const int t = task_of[arc.node];
      for (int p = 0; p < processors && t >= divided.last; ++p) {
        const double ms = table.delay_ms(p, tasks[t].processor, arc.bytes) + timing.remaining_ms[t];
        window.tail_ms[i][p] = std::max(window.tail_ms[i][p], ms);
        window.read_later[i] = true;
      }
    }
  }
  return window;
}

}  // namespace

Schedule tasks_in(const Schedule& schedule, Stretch stretch) {
  const auto [tasks, first, last] = divide(schedule, stretch);
  return {tasks.begin() + first, tasks.begin() + last};
}

Schedule with_tasks(const Schedule& schedule, Stretch stretch, const Schedule& replacement) {
  Divided divided = divide(schedule, stretch);
  Schedule& tasks = divided.tasks;
  tasks.insert(tasks.erase(tasks.begin() + divided.first, tasks.begin() + divided.last),
               replacement.begin(), replacement.end());
  return std::move(tasks);
}

double latency_ms(const Window& window, const Schedule& schedule) {
  const CostTable& table = window.table;
  std::vector<double> free_ms = window.unit_release_ms;
  std::vector<double> end_ms(schedule.size());
  const std::vector<int> task_of = task_of_each_operator(schedule, table.operator_count());
  double latency = 0;
  for (int t = 0; t < isize(schedule); ++t) {
    const int p = schedule[t].processor;
    double start = 0;
    double tail = 0;
    for (const int unit : table.units[p]) start = std::max(start, free_ms[unit]);
    for (const int op : schedule[t].operators) {
      start = std::max(start, window.release_ms[op][p]);
      tail = std::max(tail, window.tail_ms[op][p]);
      for (const Arc& arc : table.dag.predecessors(op)) {
        const int source = task_of[arc.node];
        if (source == t) continue;
        start = std::max(start,
                         end_ms[source] + table.delay_ms(schedule[source].processor, p, arc.bytes));
      }
    }
    end_ms[t] = start + task_duration_ms(table, schedule[t]);
    for (const int unit : table.units[p]) free_ms[unit] = end_ms[t];
    latency = std::max(latency, end_ms[t] + tail);
  }
  for (int unit = 0; unit < table.unit_count(); ++unit) {
    latency = std::max(latency, free_ms[unit] + window.unit_tail_ms[unit]);
  }
  return latency;
}

bool improve_stretch(const CostTable& table, Schedule& schedule, Stretch stretch, double ms_per_mj,
                     const std::function<Schedule(const Window&)>& solve) {
  std::vector<int> operators;
  const Window window = open_window(table, divide(schedule, stretch), operators);
  const Schedule solved =
      expand(solve(window), singly(operators), indices(table.processor_count()));
  Schedule tasks = join_tasks(table, with_tasks(schedule, stretch, solved));

  const double before = cost_ms(table, schedule, ms_per_mj);
  const double after = cost_ms(table, tasks, ms_per_mj);
  const double noise = before * 1e-12;
  const bool better = after < before - noise;
  if (better || (after <= before + noise && tasks.size() <= schedule.size()))
    schedule = std::move(tasks);
  return better;
}

std::vector<Stretch> subgraph_stretches(const Dag& dag, int longest) {
  std::vector<Stretch> stretches;
  int begin = 0;
  for (const Subgraph& subgraph : partition(dag)) {
    const int end = begin + isize(subgraph.operators());
    for (; end - begin > longest; begin += longest / 2)
      stretches.push_back({begin, begin + longest});
    stretches.push_back({begin, end});
    begin = end;
  }
  return stretches;
}

}  // namespace parapipe
