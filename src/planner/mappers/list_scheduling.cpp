#include "planner/mappers/list_scheduling.h"

#include <ranges>

#include "base/stats.h"

namespace parapipe {
namespace {

struct Ranks {
  explicit Ranks(const CostTable& table)
      : mean_ms(table.operator_count()), up(mean_ms.size()), down(mean_ms.size()) {
    const int count = table.processor_count();
    for (int p = 0; p < count; ++p) {
      for (int q = 0; q < count && count > 1; ++q) {
        mean_link.fixed_ms += table.links[p][q].fixed_ms / (count * (count - 1));
        mean_link.ms_per_mb += table.links[p][q].ms_per_mb / (count * (count - 1));
      }
    }
    const std::vector<int> order = topological_order(table.dag);
    for (const int op : order) {
      int able = 0;
      for (int p = 0; p < count; ++p) {
        if (!table.can_run(op, p)) continue;
        mean_ms[op] += table.ms[op][p] + table.processors[p].task_ms;
        ++able;
      }
      mean_ms[op] /= able;
      for (const Arc& arc : table.dag.predecessors(op)) {
        down[op] = std::max(down[op], down[arc.node] + mean_ms[arc.node] + delay_ms(arc));
      }
    }
    for (const int op : std::views::reverse(order)) {
      for (const Arc& arc : table.dag.successors(op)) {
        up[op] = std::max(up[op], delay_ms(arc) + up[arc.node]);
      }
      up[op] += mean_ms[op];
    }
  }

  double delay_ms(const Arc& arc) const {
    return mean_link.fixed_ms + mean_link.ms_per_mb * arc.bytes / kBytesPerMb;
  }

  Link mean_link;
  std::vector<double> mean_ms;
  std::vector<double> up;
  std::vector<double> down;
};

/// When each unit is busy.
class Calendar {
 public:
  explicit Calendar(int units) : busy_(units) {}

  /// The earliest start from `ready_ms` at which all the units are free for long enough.
  double first_gap(const std::vector<int>& units, double ready_ms, double duration_ms) const {
    for (double before_ms = -1; before_ms < ready_ms;) {
      before_ms = ready_ms;
      for (const int unit : units) {
        auto next = std::ranges::upper_bound(busy_[unit], ready_ms, {}, &Span::second);
        for (; next != busy_[unit].end() && next->first < ready_ms + duration_ms; ++next) {
          ready_ms = next->second;
        }
      }
    }
    return ready_ms;
  }

  void book(const std::vector<int>& units, double start_ms, double end_ms) {
    const Span span(start_ms, end_ms);
    for (const int unit : units)
      busy_[unit].insert(std::ranges::upper_bound(busy_[unit], span), span);
  }

 private:
  using Span = std::pair<double, double>;
  std::vector<std::vector<Span>> busy_;
};

/// Places the ready operator of highest priority until none is left. `processor_of` holds kNone, or
/// the processor to which an operator is bound.
Schedule place_by_priority(const CostTable& table, const std::vector<double>& priority,
                           std::vector<int> processor_of) {
  std::vector<double> keys;
  keys.reserve(priority.size());
  for (const double value : priority)
    keys.push_back(-rounded(value, 12));  // ties go by the listing
  std::vector<int> order = order_by_priority(table.dag, keys);
  Calendar calendar(table.unit_count());
  std::vector<std::pair<double, double>> spans(order.size(), {0, kInfinity});
  for (const int op : order) {
    const int bound_to = processor_of[op];
    for (int p = 0; p < table.processor_count(); ++p) {
      if (!table.can_run(op, p) || (bound_to != kNone && p != bound_to)) continue;
      double ready_ms = 0;
      for (const Arc& arc : table.dag.predecessors(op)) {
        ready_ms = std::max(ready_ms, spans[arc.node].second +
                                          table.delay_ms(processor_of[arc.node], p, arc.bytes));
      }
      const double duration_ms = table.ms[op][p] + table.processors[p].task_ms;
      const double start_ms = calendar.first_gap(table.units[p], ready_ms, duration_ms);
      if (start_ms + duration_ms < spans[op].second) {
        spans[op] = {start_ms, start_ms + duration_ms};
        processor_of[op] = p;
      }
    }
    calendar.book(table.units[processor_of[op]], spans[op].first, spans[op].second);
  }
  std::ranges::stable_sort(order, {}, [&](int op) { return spans[op]; });
  return join_tasks(table, task_for_each(order, processor_of));
}

std::vector<int> critical_path(const CostTable& table, const Ranks& ranks) {
  std::vector<int> path = {static_cast<int>(std::ranges::max_element(ranks.up) - ranks.up.begin())};
  while (!table.dag.successors(path.back()).empty()) {
    const auto onwards = [&](const Arc& arc) { return ranks.delay_ms(arc) + ranks.up[arc.node]; };
    path.push_back(std::ranges::max(table.dag.successors(path.back()), {}, onwards).node);
  }
  return path;
}

}  // namespace

Schedule heft(const CostTable& table) {
  return place_by_priority(table, Ranks(table).up, std::vector<int>(table.operator_count(), kNone));
}

Schedule cpop(const CostTable& table) {
  const Ranks ranks(table);
  const std::vector<int> path = critical_path(table, ranks);
  // An operator that the chosen processor cannot run counts at its mean, and is placed freely.
  const int chosen = std::ranges::min(indices(table.processor_count()), {}, [&](int p) {
    double total_ms = 0;
    for (const int op : path) {
      total_ms += table.can_run(op, p) ? table.ms[op][p] : ranks.mean_ms[op];
    }
    return total_ms;
  });
  std::vector<int> bound_to(table.operator_count(), kNone);
  for (const int op : path) bound_to[op] = table.can_run(op, chosen) ? chosen : kNone;
  std::vector<double> priority = ranks.up;
  for (int op = 0; op < table.operator_count(); ++op) priority[op] += ranks.down[op];
  return place_by_priority(table, priority, std::move(bound_to));
}

}  // namespace parapipe
