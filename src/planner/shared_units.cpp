#include "planner/shared_units.h"

#include <random>

#include "planner/mappers/heuristics.h"
#include "planner/mappers/polish.h"

namespace parapipe {
namespace {

/// Which processor has each position of an order, and the load that this puts on each unit. A run
/// of positions on one processor is a task.
class Balance {
 public:
  Balance(const CostTable& table, const std::vector<int>& order, double ms_per_mj)
      : table_(table), order_(order), ms_per_mj_(ms_per_mj), loads_ms_(table.unit_count(), 0) {
    for (const int op : order) {
      processors_.push_back(std::ranges::min(indices(table.processor_count()), {}, [&](int p) {
        return table.ms[op][p] * isize(table.units[p]);
      }));
      count(isize(processors_) - 1, 1);
    }
  }

  const std::vector<int>& processors() const { return processors_; }

  /// Returns the processor that the position had. An impossible change does nothing.
  int assign(int position, int processor) {
    const int before = processors_[position];
    if (!table_.can_run(order_[position], processor)) return before;
    const int end = std::min(position + 2, isize(order_));  // the next one may start a task now
    for (int i = position; i < end; ++i) count(i, -1);
    processors_[position] = processor;
    for (int i = position; i < end; ++i) count(i, 1);
    return before;
  }

  double cost_ms() const { return std::ranges::max(loads_ms_) + ms_per_mj_ * mj_; }

  /// As cost_ms(), but every heavy load counts, not only the heaviest. Of equal choices it prefers
  /// fewer tasks, which need fewer frames in flight.
  double smooth_cost_ms() const {
    constexpr double kTaskPrice = 0.003;
    const double most_ms = std::max(std::ranges::max(loads_ms_), 1e-12);
    double total = 0;
    for (const double load_ms : loads_ms_) {
      double share = load_ms / most_ms;
      for (int i = 0; i < 5; ++i) share *= share;
      total += share;
    }
    return most_ms * (std::pow(total, 1.0 / 32) + kTaskPrice * tasks_ / isize(order_)) +
           ms_per_mj_ * mj_;
  }

 private:
  void count(int position, int sign) {
    const int p = processors_[position];
    const bool starts_task = position == 0 || processors_[position - 1] != p;
    const double ms =
        table_.ms[order_[position]][p] + (starts_task ? table_.processors[p].task_ms : 0);
    for (const int unit : table_.units[p]) loads_ms_[unit] += sign * ms;
    if (ms_per_mj_ > 0) mj_ += sign * table_.mj[order_[position]][p];
    if (starts_task) tasks_ += sign;
  }

  const CostTable& table_;
  const std::vector<int>& order_;
  double ms_per_mj_;
  std::vector<int> processors_;
  std::vector<double> loads_ms_;
  double mj_ = 0;
  int tasks_ = 0;
};

/// Anneals by moving one operator, or exchanging the processors of two.
std::vector<int> anneal_balance(const CostTable& table, const std::vector<int>& order,
                                double ms_per_mj, const Deadline& deadline) {
  constexpr int kSteps = 200;
  constexpr int kMovesPerOperator = 20;
  constexpr double kCooling = 0.965;
  Balance balance(table, order, ms_per_mj);
  std::mt19937 random(0);
  const auto below = [&](int count) { return static_cast<int>(random() % count); };
  std::vector<int> best = balance.processors();
  double least_ms = balance.cost_ms();
  double cost_ms = balance.smooth_cost_ms();
  double temperature = 0.1 * least_ms / isize(order);
  for (int step = 0; step < kSteps && !deadline.passed(); ++step, temperature *= kCooling) {
    const Deadline share = deadline.share(1.0 / (kSteps - step));
    for (int move = 0; move < kMovesPerOperator * isize(order); ++move) {
      if (move % 256 == 255 && share.passed()) break;
      const int a = below(isize(order));
      const int b = below(2) == 0 ? a : below(isize(order));
      const int had_a =
          balance.assign(a, a == b ? below(table.processor_count()) : balance.processors()[b]);
      const int had_b = a == b ? had_a : balance.assign(b, had_a);
      const double trial_ms = balance.smooth_cost_ms();
      if (trial_ms <= cost_ms || random() < 0x1p32 * std::exp((cost_ms - trial_ms) / temperature)) {
        cost_ms = trial_ms;
      } else {
        balance.assign(b, had_b);
        balance.assign(a, had_a);
      }
    }
    if (balance.cost_ms() < least_ms) {
      least_ms = balance.cost_ms();
      best = balance.processors();
    }
  }
  return best;
}

}  // namespace

Lane overlapped_lane(const CostTable& table, Stager& stager, int stages, const Deadline& deadline) {
  const Groups everywhere(stages, all_units(table));
  const std::vector<int> ends = stager.balance(everywhere, /*at_waists=*/false).value().ends;
  std::vector<int> stage_of(table.operator_count());
  for (int i = 0; i < isize(stage_of); ++i) {
    stage_of[stager.order()[i]] =
        static_cast<int>(std::ranges::upper_bound(ends, i) - ends.begin());
  }
  std::vector<Edge> edges = table.dag.edges();
  std::erase_if(edges, [&](const Edge& edge) { return stage_of[edge.from] != stage_of[edge.to]; });
  CostTable side_by_side = table;
  side_by_side.dag = Dag(table.operator_count(), std::move(edges));

  Schedule schedule = best_heuristic(side_by_side);
  polish(side_by_side, schedule, 0, deadline);
  Lane lane{isize(ends), {}};
  for (int stage = 0; stage < isize(ends); ++stage) {
    for (Task task : schedule) {
      std::erase_if(task.operators, [&](int op) { return stage_of[op] != stage; });
      task.stage = stage;
      if (!task.operators.empty()) lane.tasks.push_back(std::move(task));
    }
  }
  return lane;
}

std::vector<Task> balanced_tasks(const CostTable& table, double ms_per_mj,
                                 const Deadline& deadline) {
  const std::vector<int> order = topological_order(table.dag);
  const std::vector<int> processors = anneal_balance(table, order, ms_per_mj, deadline);
  std::vector<Task> tasks;
  for (int i = 0; i < isize(order); ++i) {
    if (i == 0 || processors[i] != processors[i - 1])
      tasks.push_back({processors[i], {}, isize(tasks)});
    tasks.back().operators.push_back(order[i]);
  }
  return tasks;
}

}  // namespace parapipe
