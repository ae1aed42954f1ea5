#include "planner/mappers/repeats.h"

#include <map>

#include "planner/mappers/window.h"

namespace parapipe {

Repeats::Repeats(const Dag& dag) : rank_(dag.size(), kNone) {
  std::map<std::vector<std::pair<int, int>>, std::vector<Copy>> by_edges;
  int begin = 0;
  for (const Subgraph& subgraph : partition(dag)) {
    const std::vector<int> operators = subgraph.operators();
    std::vector<std::pair<int, int>> edges = {{isize(operators), kNone}};
    for (int i = 0; i < isize(operators); ++i) rank_[operators[i]] = i;
    for (int i = 0; i < isize(operators); ++i) {
      for (const Arc& arc : dag.successors(operators[i])) {
        if (rank_[arc.node] != kNone)
          edges.emplace_back(i, rank_[arc.node]);  // else a later subgraph
      }
    }
    std::ranges::sort(edges);
    by_edges[edges].push_back({begin, operators});
    begin += isize(operators);
  }
  for (auto& [edges, copies] : by_edges) families_.push_back(std::move(copies));
}

Schedule Repeats::imitate(const Schedule& schedule, const Copy& model, const Copy& imitator) const {
  const int size = isize(model.operators);
  Schedule pattern = tasks_in(schedule, {model.begin, model.begin + size});
  for (Task& task : pattern) {
    for (int& op : task.operators) op = imitator.operators[rank_[op]];
  }
  return with_tasks(schedule, {imitator.begin, imitator.begin + size}, pattern);
}

void Repeats::share(const CostTable& table, Schedule& schedule, double ms_per_mj,
                    const Deadline& deadline) const {
  constexpr int kNearest = 6;
  double least_ms = cost_ms(table, schedule, ms_per_mj);
  for (const std::vector<Copy>& copies : families_) {
    for (int i = 0; i < isize(copies); ++i) {
      for (int step = 1; step <= std::min(kNearest, isize(copies) - 1) && !deadline.passed();
           ++step) {
        Schedule trial = imitate(schedule, copies[(i + step) % copies.size()], copies[i]);
        // This is infinite if it puts an operator where it cannot run.
        if (!(cost_ms(table, trial) < kInfinity)) continue;
        trial = join_tasks(table, std::move(trial));
        if (const double ms = cost_ms(table, trial, ms_per_mj); ms < least_ms * (1 - 1e-12)) {
          least_ms = ms;
          schedule = std::move(trial);
        }
      }
    }
  }
}

}  // namespace parapipe
