// There are two kinds of bound.
//
// The work bound: give each unit a price, with prices that add up to one. An operator then costs at
// least its cheapest time multiplied by the price of the units that it holds. The busiest unit
// works at least as long as the price-weighted mean of all units, which is at least the sum of
// those costs. That holds for any prices. The best ones give the optimum of the linear program that
// shares each operator among the processors.
//
// The path bound: the longest path through the graph, if there were any number of copies of each
// processor.
//
// The period is at least the work bound of the whole graph. For the latency, the cut vertices
// divide the graph into segments that cannot overlap in time, so the larger of each segment's two
// bounds can be added up. Both kinds leave out dispatch overheads and round trips, because a
// schedule with few tasks pays hardly any.
#include "planner/mappers/bounds.h"

#include <span>

#include "base/stats.h"
#include "planner/mappers/solver.h"
#include "planner/partition.h"
#include "schedule/cost_model.h"

namespace parapipe {
namespace {

/// Each unit's load when every operator goes to the processor that is cheapest at these prices.
std::vector<double> cheapest_loads_ms(const CostTable& table, std::span<const int> operators,
                                      const std::vector<double>& unit_prices) {
  std::vector<double> processor_prices(table.processor_count(), 0);
  for (int p = 0; p < table.processor_count(); ++p) {
    for (const int unit : table.units[p]) processor_prices[p] += unit_prices[unit];
  }

  std::vector<double> loads_ms(table.unit_count(), 0);
  for (const int op : operators) {
    int chosen = kNone;
    double least_cost = kInfinity;
    for (int p = 0; p < table.processor_count(); ++p) {
      if (!table.can_run(op, p)) continue;
      const double cost = operator_ms(table, op, p) * processor_prices[p];
      if (chosen != kNone && cost >= least_cost) continue;
      chosen = p;
      least_cost = cost;
    }
    for (const int unit : table.units[chosen]) loads_ms[unit] += operator_ms(table, op, chosen);
  }
  return loads_ms;
}

/// Finds the best prices by cutting planes. Solving the sharing program directly would need a
/// variable for every operator on every processor. This needs only one for each unit, and has a
/// valid bound after every round. Each round's loads limit what any prices can give, and a small
/// linear program then proposes the prices that promise most under all the limits so far.
double work_bound_ms(const CostTable& table, std::span<const int> operators,
                     const SearchContext& context) {
  const int units = table.unit_count();
  LinearProgram program;
  std::vector<Linear> price_variables;
  Linear total_price;
  for (int unit = 0; unit < units; ++unit) {
    price_variables.push_back(program.add_continuous(0, 1));
    total_price += price_variables.back();
  }
  program.require_equal(total_price, 1);
  const Linear promised = program.add_continuous(0, kInfinity);

  std::vector<double> prices(units, 1.0 / units);
  std::vector<double> best_prices = prices;
  double best_ms = 0;
  for (int round = 0; round < context.settings().ilp.most_bound_rounds; ++round) {
    const std::vector<double> loads_ms = cheapest_loads_ms(table, operators, prices);
    context.charge(&WorkPrices::bound_cell, std::ssize(operators) * table.processor_count());
    const double bound_ms =
        std::inner_product(prices.begin(), prices.end(), loads_ms.begin(), 0.0) / sum(prices);
    if (bound_ms > best_ms) {
      best_ms = bound_ms;
      best_prices = prices;
    }
    if (context.should_stop()) break;

    Linear priced_load;
    for (int unit = 0; unit < units; ++unit) priced_load += loads_ms[unit] * price_variables[unit];
    program.require_at_least(priced_load, promised);
    const Solution next = program.minimise(-1 * promised, context);
    if (!next.is_optimal || next.value_of(promised) <= best_ms * (1 + 1e-6)) break;

    // Go only half of the way, because the program's own choice jumps between extremes.
    for (int unit = 0; unit < units; ++unit) {
      const double proposed = std::max(0.0, next.value_of(price_variables[unit]));
      prices[unit] = (best_prices[unit] + proposed) / 2;
    }
  }
  return best_ms;
}

/// When the input on this arc can reach the processor `to`, from whichever processor is best.
double earliest_arrival_ms(const CostTable& table, const Arc& arc, int to,
                           const Grid<double>& done_ms) {
  double earliest_ms = kInfinity;
  for (int from = 0; from < table.processor_count(); ++from) {
    const double delay_ms = least_transfer_ms(table, from, to, arc);
    earliest_ms = std::min(earliest_ms, done_ms[arc.node][from] + delay_ms);
  }
  return earliest_ms;
}

/// `operators` is in dependency order, and only edges within it count. `done_ms` is scratch space
/// by operator and processor, which holds zeros before and after.
double path_bound_ms(const CostTable& table, std::span<const int> operators, bool with_transfers,
                     Grid<double>& done_ms) {
  double longest_ms = 0;
  for (const int op : operators) {
    const std::span<double> times_ms = done_ms[op];  // first of its start, and then of its end
    for (const Arc& arc : table.dag.predecessors(op)) {
      const double made_ms = std::ranges::min(done_ms[arc.node]);
      for (int p = 0; p < table.processor_count(); ++p) {
        times_ms[p] = std::max(
            times_ms[p], with_transfers ? earliest_arrival_ms(table, arc, p, done_ms) : made_ms);
      }
    }
    for (int p = 0; p < table.processor_count(); ++p) times_ms[p] += operator_ms(table, op, p);
    longest_ms = std::max(longest_ms, std::ranges::min(times_ms));
  }

  for (const int op : operators) std::ranges::fill(done_ms[op], 0);
  return longest_ms;
}

/// Transfers make a path bound tighter, but take time for each pair of processors on each edge.
/// Each edge is followed twice, in its segment and in the whole graph.
bool can_afford_transfers(const CostTable& table, const SearchContext& context) {
  const double pairs = 1.0 * table.processor_count() * table.processor_count();
  return context.can_afford(
      context.price_ms(&WorkPrices::bound_transfer, 2 * pairs * isize(table.dag.edges())));
}

}  // namespace

Bounds lower_bounds(const CostTable& table, const SearchContext& context, bool with_splits) {
  const std::vector<int> order = topological_order(table.dag);
  const bool is_split = with_splits && !table.divides.empty();
  const bool with_transfers = !is_split && can_afford_transfers(table, context);
  const double period_ms = work_bound_ms(table, order, context.share(0.5));
  // Parts shorten every path, so only the work itself still bounds the latency.
  if (is_split) return {period_ms, period_ms};

  // A segment is either a chain of cut vertices, or all that lies between two such chains.
  const std::vector<bool> is_cut_vertex = find_cut_vertices(table.dag, order);
  Grid<double> done_ms(table.operator_count(), table.processor_count(), 0);
  double segments_ms = 0;
  int begin = 0;
  for (int end = 1; end <= isize(order); ++end) {
    if (end < isize(order) && is_cut_vertex[end] == is_cut_vertex[begin]) continue;

    const auto segment = std::span(order).subspan(begin, end - begin);
    double segment_ms = path_bound_ms(table, segment, with_transfers, done_ms);
    if (!is_cut_vertex[begin]) {
      const double fraction_of_rest = 1.0 * (end - begin) / (isize(order) - begin);
      const double work_ms = work_bound_ms(table, segment, context.share(fraction_of_rest));
      segment_ms = std::max(segment_ms, work_ms);
    }
    segments_ms += segment_ms;
    begin = end;
  }
  const double path_ms = path_bound_ms(table, order, with_transfers, done_ms);
  return {std::max({segments_ms, path_ms, period_ms}), period_ms};
}

}  // namespace parapipe
