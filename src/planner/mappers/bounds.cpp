// The work bound. Give each unit a price, with prices that add up to one. An operator then costs
// at least its cheapest time multiplied by the price of the units that it holds, and the busiest
// unit works at least as long as the sum of those costs. That holds for any prices; the best ones
// give the optimum of the linear program that shares each operator among the processors.
//
// The period is at least the work bound of the whole graph. The latency is at least the longest
// path, and at least the sum over the graph's segments, which cannot overlap, of each one's
// longest path or work bound.
#include "planner/mappers/bounds.h"

#include "base/stats.h"
#include "planner/mappers/solver.h"
#include "planner/partition.h"

namespace parapipe {
namespace {

/// Finds the prices by cutting planes: each round's cheapest placement limits what prices can give.
double work_bound_ms(const CostTable& table, std::span<const int> operators,
                     const Deadline& deadline) {
  constexpr int kMostRounds = 300;
  const int units = table.unit_count();
  LinearProgram program;
  std::vector<Linear> unknowns;
  Linear total;
  for (int unit = 0; unit < units; ++unit)
    total += unknowns.emplace_back(program.add_continuous(0, 1));
  program.require_equal(total, 1);
  const Linear promised = program.add_continuous(0, kInfinity);

  std::vector<double> prices(units, 1.0 / units);
  std::vector<double> best_prices = prices;
  double best_ms = 0;
  for (int round = 0; round < kMostRounds; ++round) {
    std::vector<double> price_of(table.processor_count(), 0);
    for (int p = 0; p < isize(price_of); ++p) {
      for (const int unit : table.units[p]) price_of[p] += prices[unit];
    }
    std::vector<double> loads_ms(units, 0);
    for (const int op : operators) {
      int cheapest = kNone;
      for (int p = 0; p < isize(price_of); ++p) {
        if (!table.can_run(op, p)) continue;
        if (cheapest == kNone ||
            table.ms[op][p] * price_of[p] < table.ms[op][cheapest] * price_of[cheapest])
          cheapest = p;
      }
      for (const int unit : table.units[cheapest]) loads_ms[unit] += table.ms[op][cheapest];
    }
    const double bound_ms =
        std::inner_product(prices.begin(), prices.end(), loads_ms.begin(), 0.0) / sum(prices);
    if (bound_ms > best_ms) best_prices = prices;
    best_ms = std::max(best_ms, bound_ms);

    Linear cost;
    for (int unit = 0; unit < units; ++unit) cost += loads_ms[unit] * unknowns[unit];
    program.require_at_least(cost, promised);
    if (deadline.passed()) break;
    const Solution next = program.minimise(-1 * promised, deadline);
    if (!next.is_optimal || next.value_of(promised) <= best_ms * (1 + 1e-6)) break;
    // Only part of the way: the program's own choice jumps between extremes.
    for (int unit = 0; unit < units; ++unit) {
      prices[unit] = (best_prices[unit] + std::max(0.0, next.value_of(unknowns[unit]))) / 2;
    }
  }
  return best_ms;
}

/// With unlimited copies of each processor. Only edges within `operators` count; `done_ms` has
/// zeros for all others, and is left so.
double longest_path_ms(const CostTable& table, std::span<const int> operators,
                       Grid<double>& done_ms) {
  double longest_ms = 0;
  for (const int op : operators) {
    for (int p = 0; p < table.processor_count(); ++p) {
      double start_ms = 0;
      for (const Arc& arc : table.dag.predecessors(op)) {
        double arrival_ms = kInfinity;
        for (int q = 0; q < table.processor_count(); ++q) {
          arrival_ms = std::min(arrival_ms, done_ms[arc.node][q] + table.delay_ms(q, p, arc.bytes));
        }
        start_ms = std::max(start_ms, arrival_ms);
      }
      done_ms[op][p] = start_ms + table.ms[op][p];
    }
    longest_ms = std::max(longest_ms, std::ranges::min(done_ms[op]));
  }
  for (const int op : operators) std::ranges::fill(done_ms[op], 0);
  return longest_ms;
}

}  // namespace

Bounds lower_bounds(const CostTable& table, const Deadline& deadline, bool with_splits) {
  const std::vector<int> order = topological_order(table.dag);
  const std::vector<bool> waists = find_cut_vertices(table.dag, order);
  const double period_ms = work_bound_ms(table, order, deadline.share(0.5));
  // Parts shorten every path, so only the work itself still bounds the latency.
  if (with_splits && !table.divides.empty()) return {period_ms, period_ms};
  Grid<double> done_ms(table.operator_count(), table.processor_count(), 0);
  double segments_ms = 0;
  for (int begin = 0, end = 1; end <= isize(order); ++end) {
    if (end < isize(order) && waists[end] == waists[begin]) continue;
    const auto segment = std::span(order).subspan(begin, end - begin);
    const Deadline share = deadline.share(1.0 * (end - begin) / (isize(order) - begin));
    segments_ms += std::max(longest_path_ms(table, segment, done_ms),
                            waists[begin] ? 0 : work_bound_ms(table, segment, share));
    begin = end;
  }
  return {std::max({segments_ms, longest_path_ms(table, order, done_ms), period_ms}), period_ms};
}

}  // namespace parapipe
