#include "planner/mappers/repeats.h"

#include <map>
#include <utility>

#include "planner/mappers/window.h"
#include "planner/partition.h"

namespace parapipe {

RepeatedModules::RepeatedModules(const Dag& dag) : position_(dag.size(), kNone) {
  // A shape is a number of operators, and the edges between their positions.
  using Edges = std::vector<std::pair<int, int>>;
  std::map<std::pair<int, Edges>, std::vector<Module>> modules_of_shape;

  int begin = 0;
  for (const Subgraph& subgraph : partition(dag)) {
    const std::vector<int> operators = subgraph.operators();
    for (int i = 0; i < isize(operators); ++i) position_[operators[i]] = i;

    Edges edges;
    for (int i = 0; i < isize(operators); ++i) {
      for (const Arc& arc : dag.successors(operators[i])) {
        const bool is_in_later_subgraph = position_[arc.node] == kNone;
        if (!is_in_later_subgraph) edges.emplace_back(i, position_[arc.node]);
      }
    }
    std::ranges::sort(edges);

    modules_of_shape[{isize(operators), edges}].push_back({begin, operators});
    begin += isize(operators);
  }
  for (auto& [shape, modules] : modules_of_shape) by_shape_.push_back(std::move(modules));
}

Schedule RepeatedModules::with_placement_of(const Schedule& schedule, const Module& source,
                                            const Module& target) const {
  const int size = isize(source.operators);
  Schedule tasks = tasks_in(schedule, {source.begin, source.begin + size});
  for (Task& task : tasks) {
    for (int& op : task.operators) op = target.operators[position_[op]];
  }
  return with_tasks(schedule, {target.begin, target.begin + size}, tasks);
}

void RepeatedModules::copy_placements(const CostTable& table, Schedule& schedule, double ms_per_mj,
                                      const SearchContext& context) const {
  double least_ms = cost_ms(table, schedule, ms_per_mj);
  const auto try_copy = [&](const Module& source, const Module& target) {
    Schedule trial = with_placement_of(schedule, source, target);
    const bool can_run = cost_ms(table, trial) < kInfinity;
    if (!can_run) return;

    trial = join_tasks(table, std::move(trial));
    const double trial_ms = cost_ms(table, trial, ms_per_mj);
    if (trial_ms < least_ms * (1 - 1e-12)) {
      least_ms = trial_ms;
      schedule = std::move(trial);
    }
  };

  for (const std::vector<Module>& modules : by_shape_) {
    const int sources = std::min(context.settings().annealing.copies_tried, isize(modules) - 1);
    for (int target = 0; target < isize(modules); ++target) {
      for (int step = 1; step <= sources; ++step) {
        if (context.should_stop()) return;
        try_copy(modules[(target + step) % modules.size()], modules[target]);
        context.charge(&WorkPrices::rescheduling, graph_size(table));
      }
    }
  }
}

}  // namespace parapipe
