#include "planner/mappers/duet.h"

#include <utility>

#include "planner/mappers/branches.h"
#include "planner/mappers/list_scheduling.h"
#include "planner/mappers/window.h"

namespace parapipe {
namespace {

constexpr int kLongestDuetWindow = 48;

Schedule descend(const Window& window, const Deadline& deadline) {
  const CostTable& table = window.table;
  Schedule tasks;
  for (const Task& task : window.current) {
    for (const int op : task.operators) tasks.push_back({task.processor, {op}, 0});
  }
  double least_ms = latency_ms(window, tasks);
  bool fell = true;
  // Puts a on processor p and b on q, and keeps that if it is better.
  const auto attempt = [&](Task& a, int p, Task& b, int q) {
    if (!table.can_run(a.operators[0], p) || !table.can_run(b.operators[0], q)) return;
    const std::pair before(a.processor, b.processor);
    a.processor = p;
    b.processor = q;
    if (const double ms = latency_ms(window, tasks); ms < least_ms * (1 - 1e-12)) {
      least_ms = ms;
      fell = true;
    } else {
      std::tie(a.processor, b.processor) = before;
    }
  };
  while (std::exchange(fell, false)) {
    for (int i = 0; i < isize(tasks) && !deadline.passed(); ++i) {
      for (int p = 0; p < table.processor_count(); ++p) attempt(tasks[i], p, tasks[i], p);
      for (int j = 0; j < i; ++j) {
        if (tasks[i].processor != tasks[j].processor)
          attempt(tasks[i], tasks[j].processor, tasks[j], tasks[i].processor);
      }
    }
  }
  return tasks;
}

}  // namespace

void move_and_swap(const CostTable& table, Schedule& schedule, const Deadline& deadline) {
  const int size = table.operator_count();
  const std::vector<Stretch> stretches = size <= kLongestDuetWindow
                                             ? std::vector<Stretch>{{0, size}}
                                             : subgraph_stretches(table.dag, kLongestDuetWindow);
  for (bool fell = true; std::exchange(fell, false);) {
    for (const Stretch stretch : stretches) {
      if (deadline.passed()) return;
      fell |= improve_stretch(table, schedule, stretch, 0,
                              [&](const Window& w) { return descend(w, deadline); });
    }
  }
}

Schedule duet(const CostTable& table, const Deadline& deadline) {
  return map_branches(table, [&](const CostTable& branches) {
    Schedule schedule = heft(branches);
    move_and_swap(branches, schedule, deadline);
    return schedule;
  });
}

}  // namespace parapipe
