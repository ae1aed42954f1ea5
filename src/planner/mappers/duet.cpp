#include "planner/mappers/duet.h"

#include <tuple>
#include <utility>

#include "planner/mappers/branches.h"
#include "planner/mappers/list_scheduling.h"
#include "planner/mappers/window.h"

namespace parapipe {
namespace {

/// The descent within one window. Each operator is a task, and their order stays as it is.
Schedule descend(const Window& window, const SearchContext& context) {
  const CostTable& table = window.table;
  Schedule tasks;
  for (const Task& task : window.current) {
    for (const int op : task.operators) tasks.push_back({task.processor, {op}, 0});
  }

  double least_ms = latency_ms(window, tasks);
  bool has_gained = true;

  // Puts a on processor p and b on q, and keeps that if it is better. A move has b equal to a.
  const auto attempt = [&](Task& a, int p, Task& b, int q) {
    if (!table.can_run(a.operators[0], p) || !table.can_run(b.operators[0], q)) return;
    const std::pair before(a.processor, b.processor);
    a.processor = p;
    b.processor = q;

    const double ms = latency_ms(window, tasks);
    context.charge(&WorkPrices::timing, graph_size(table));
    if (ms < least_ms * (1 - 1e-12)) {
      least_ms = ms;
      has_gained = true;
    } else {
      std::tie(a.processor, b.processor) = before;
    }
  };

  while (has_gained) {
    has_gained = false;
    for (int i = 0; i < isize(tasks) && !context.should_stop(); ++i) {
      for (int p = 0; p < table.processor_count(); ++p) attempt(tasks[i], p, tasks[i], p);
      for (int j = 0; j < i; ++j) {
        if (tasks[i].processor == tasks[j].processor) continue;
        attempt(tasks[i], tasks[j].processor, tasks[j], tasks[i].processor);
      }
    }
  }
  return tasks;
}

}  // namespace

void move_and_swap(const CostTable& table, Schedule& schedule, const SearchContext& context) {
  if (!context.can_afford(rescheduling_ms(table, context))) return;

  const int size = table.operator_count();
  const int longest = context.settings().annealing.longest_descent_segment;
  const std::vector<Segment> segments =
      size <= longest ? std::vector<Segment>{{0, size}} : subgraph_segments(table.dag, longest);
  const auto solve = [&](const Window& window) { return descend(window, context); };

  bool has_gained = true;
  while (has_gained) {
    has_gained = false;
    for (const Segment segment : segments) {
      if (context.should_stop()) return;
      if (improve_segment(table, schedule, segment, 0, context, solve)) has_gained = true;
    }
  }
}

Schedule duet(const CostTable& table, const SearchContext& context) {
  return map_branches(table, [&](const CostTable& branches) {
    Schedule schedule = heft(branches);
    move_and_swap(branches, schedule, context);
    return schedule;
  });
}

}  // namespace parapipe
