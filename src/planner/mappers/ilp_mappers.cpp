#include "planner/mappers/ilp_mappers.h"

#include "planner/mappers/branches.h"
#include "planner/mappers/duet.h"
#include "planner/mappers/heuristics.h"

namespace parapipe {
namespace {

constexpr int kLargestWhole = 32;
constexpr int kLongestSolverWindow = 20;
/// What HiGHS usually solves to the end in well under a second.
constexpr int kFew = 12;
constexpr double kShortestSolveMs = 10;

using WindowSolver = std::function<Schedule(const Window&, const Deadline&)>;

/// Each stretch gets an equal share of the time that is left.
void sweep(const CostTable& table, Schedule& schedule, const std::vector<Stretch>& stretches,
           const Deadline& deadline, const WindowSolver& solve) {
  for (int i = 0; i < isize(stretches) && deadline.remaining_ms() > kShortestSolveMs; ++i) {
    const double share_ms = deadline.remaining_ms() / (isize(stretches) - i);
    const Deadline share = deadline.within_ms(std::max(share_ms, 4 * kShortestSolveMs));
    improve_stretch(table, schedule, stretches[i], 0,
                    [&](const Window& w) { return solve(w, share); });
  }
}

WindowSolver recording(const char* formulation, std::vector<Solve>& solves) {
  return [formulation, &solves](const Window& window, const Deadline& deadline) {
    return solve_window(window, deadline, solves.emplace_back(Solve{formulation}));
  };
}

std::vector<Stretch> stretches_for_solver(const Dag& dag) {
  if (dag.size() <= kLargestWhole) return {{0, dag.size()}};
  return subgraph_stretches(dag, kLongestSolverWindow);
}

/// The window with each branch as one operator, which waits for all its inputs before it starts.
Window contract(const Window& window, const std::vector<std::vector<int>>& branches) {
  const int processors = window.table.processor_count();
  const Grid<double> zeros(isize(branches), processors, 0);
  Window coarse{project(window.table, branches, indices(processors)),
                zeros,
                zeros,
                std::vector<bool>(branches.size(), true),
                window.unit_release_ms,
                window.unit_tail_ms};
  for (int b = 0; b < isize(branches); ++b) {
    for (const int op : branches[b]) {
      for (int p = 0; p < processors; ++p) {
        coarse.release_ms[b][p] = std::max(coarse.release_ms[b][p], window.release_ms[op][p]);
        coarse.tail_ms[b][p] = std::max(coarse.tail_ms[b][p], window.tail_ms[op][p]);
      }
    }
  }
  coarse.current = best_heuristic(coarse.table);
  return coarse;
}

}  // namespace

void improve_by_fine_ilp(const CostTable& table, Schedule& schedule, const Deadline& deadline,
                         std::vector<Solve>& solves) {
  sweep(table, schedule, stretches_for_solver(table.dag), deadline, recording("fine", solves));
}

Schedule coarse_ilp(const CostTable& table, const Deadline& deadline, std::vector<Solve>& solves) {
  return map_branches(table, [&](const CostTable& branches) {
    Schedule schedule = best_heuristic(branches);
    move_and_swap(branches, schedule, deadline.share(0.2));
    sweep(branches, schedule, stretches_for_solver(branches.dag), deadline,
          recording("coarse", solves));
    return schedule;
  });
}

void improve_by_either_ilp(const CostTable& table, Schedule& schedule, const Deadline& deadline,
                           std::vector<Solve>& solves) {
  const int size = table.operator_count();
  const auto solve = [&](const Window& window, const Deadline& share) {
    if (window.table.operator_count() <= kFew || size <= kLongestSolverWindow)
      return recording("fine", solves)(window, share);
    const auto branches = branches_of(window.table);
    if (isize(branches) > kFew) return window.current;
    return expand(recording("coarse", solves)(contract(window, branches), share), branches,
                  indices(table.processor_count()));
  };
  sweep(table, schedule,
        size <= kLongestSolverWindow ? std::vector<Stretch>{{0, size}}
                                     : subgraph_stretches(table.dag, size),
        deadline, solve);
}

}  // namespace parapipe
