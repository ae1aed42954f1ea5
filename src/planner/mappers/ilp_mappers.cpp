#include "planner/mappers/ilp_mappers.h"

#include <functional>

#include "planner/mappers/branches.h"
#include "planner/mappers/duet.h"
#include "planner/mappers/heuristics.h"

namespace parapipe {
namespace {

/// Schedules a window within the budget that it is given.
using BudgetedSolver = std::function<Schedule(const Window&, const SearchContext&)>;

/// Solves the segments in order. Each gets an equal share of the budget that is left.
void solve_segments(const CostTable& table, Schedule& schedule,
                    const std::vector<Segment>& segments, const SearchContext& context,
                    const BudgetedSolver& solve) {
  const IlpSettings& settings = context.settings().ilp;
  if (!context.settings().use.ilp) return;

  for (int i = 0; i < isize(segments); ++i) {
    if (context.work_left_ms() <= settings.least_work_left_ms || context.should_stop()) return;
    if (!context.can_afford(rescheduling_ms(table, context))) return;

    const double equal_share = 1.0 / (isize(segments) - i);
    const double least_share = settings.least_work_per_window_ms / context.work_left_ms();
    const SearchContext share = context.share(std::min(1.0, std::max(equal_share, least_share)));
    improve_segment(table, schedule, segments[i], 0, context,
                    [&](const Window& window) { return solve(window, share); });
  }
}

/// With many processors, even a small window has a program of millions of coefficients. Most are
/// for transfers: one for each edge, pair of processors, and task in which the reader may be.
bool can_afford_program(const CostTable& table, const SearchContext& context) {
  const int joinable = std::min(table.operator_count(), context.settings().ilp.most_freely_joined);
  const double tasks = joining_saves_time(table) ? joinable / 2.0 : 1;
  const double pairs = 1.0 * table.processor_count() * table.processor_count();
  return context.can_afford(context.price_ms(&WorkPrices::integer_building_per_coefficient,
                                             tasks * pairs * isize(table.dag.edges())));
}

BudgetedSolver recording_solver(const char* formulation, std::vector<Solve>& solves) {
  return [formulation, &solves](const Window& window, const SearchContext& context) {
    if (!can_afford_program(window.table, context)) return window.current;
    return solve_window(window, context, solves.emplace_back(Solve{formulation}));
  };
}

std::vector<Segment> segments_for_solver(const Dag& dag, const IlpSettings& settings) {
  if (dag.size() <= settings.largest_whole_graph) return {{0, dag.size()}};
  return subgraph_segments(dag, settings.longest_window);
}

/// The window with each branch as one operator, which waits for all its inputs before it starts.
Window window_of_branches(const Window& window, const std::vector<std::vector<int>>& branches) {
  const int processors = window.table.processor_count();
  const Surroundings& fine = window.surroundings;
  const Grid<double> zeros(isize(branches), processors, 0);
  Surroundings coarse{zeros, zeros, fine.unit_release_ms, fine.unit_tail_ms};
  for (int b = 0; b < isize(branches); ++b) {
    for (const int op : branches[b]) {
      for (int p = 0; p < processors; ++p) {
        coarse.release_ms[b][p] = std::max(coarse.release_ms[b][p], fine.release_ms[op][p]);
        coarse.tail_ms[b][p] = std::max(coarse.tail_ms[b][p], fine.tail_ms[op][p]);
      }
    }
  }

  const CostTable table = project(window.table, branches, indices(processors));
  return {.table = table,
          .surroundings = coarse,
          .read_later = std::vector<bool>(branches.size(), true),
          .current = best_heuristic(table)};
}

}  // namespace

void improve_by_fine_ilp(const CostTable& table, Schedule& schedule, const SearchContext& context,
                         std::vector<Solve>& solves) {
  solve_segments(table, schedule, segments_for_solver(table.dag, context.settings().ilp), context,
                 recording_solver("fine", solves));
}

Schedule coarse_ilp(const CostTable& table, const SearchContext& context,
                    std::vector<Solve>& solves) {
  const SearchSettings& settings = context.settings();
  return map_branches(table, [&](const CostTable& branches) {
    Schedule schedule = best_heuristic(branches);
    move_and_swap(branches, schedule, context.share(settings.shares.coarse_descent));
    solve_segments(branches, schedule, segments_for_solver(branches.dag, settings.ilp), context,
                   recording_solver("coarse", solves));
    return schedule;
  });
}

void improve_by_either_ilp(const CostTable& table, Schedule& schedule, const SearchContext& context,
                           std::vector<Solve>& solves) {
  const IlpSettings& settings = context.settings().ilp;
  const int size = table.operator_count();
  // A small graph is solved whole even if that is slow, since only then is there a bound.
  const bool is_solved_whole = size <= settings.longest_window;

  const auto solve = [&](const Window& window, const SearchContext& share) {
    if (is_solved_whole || window.table.operator_count() <= settings.quickly_solved) {
      return recording_solver("fine", solves)(window, share);
    }

    const auto branches = branches_of(window.table);
    if (isize(branches) > settings.quickly_solved) return window.current;
    const Window coarse = window_of_branches(window, branches);
    return expand(recording_solver("coarse", solves)(coarse, share), branches,
                  indices(table.processor_count()));
  };

  const std::vector<Segment> segments =
      is_solved_whole ? std::vector<Segment>{{0, size}} : subgraph_segments(table.dag, size);
  solve_segments(table, schedule, segments, context, solve);
}

}  // namespace parapipe
