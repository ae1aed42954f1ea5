// A state is an order of the operators and a processor for each. Tasks are implied: an operator
// joins the task before it on its processor if that ends it no later, unless another processor is
// waiting for that task's results.
#include "planner/mappers/anneal.h"

#include <utility>
#include "planner/mappers/heuristics.h"

namespace parapipe {
namespace {

/// The last temperature, as a fraction of a typical operator's time.
constexpr double kCold = 0.008;

struct State {
  std::vector<int> order;
  std::vector<int> processor_of;
};

State state_of(const Schedule& schedule, int operator_count) {
  State state{{}, std::vector<int>(operator_count)};
  for (const Task& task : schedule) {
    for (const int op : task.operators) {
      state.order.push_back(op);
      state.processor_of[op] = task.processor;
    }
  }
  return state;
}

struct Cost {
  double ms = kInfinity;
  /// With the term for compactness.
  double guided_ms = kInfinity;

  bool operator<(const Cost& other) const {
    return ms < other.ms * (1 - 1e-12) || (ms <= other.ms && guided_ms < other.guided_ms);
  }
};

class Evaluator {
 public:
  Evaluator(const Window& window, const Annealing& settings)
      : window_(window),
        table_(window.table),
        ms_per_mj_(settings.ms_per_mj),
        compactness_(settings.compactness),
        task_of_(table_.operator_count()),
        tasks_(table_.operator_count()),
        last_on_unit_(table_.unit_count()) {}

  Cost operator()(const State& state) {
    free_ms_ = window_.unit_release_ms;
    std::ranges::fill(last_on_unit_, kNone);
    task_count_ = 0;
    double latency_ms = 0;
    double total_ms = 0;
    for (const int op : state.order) {
      const double end_ms = place(op, state);
      latency_ms = std::max(latency_ms, end_ms + window_.tail_ms[op][state.processor_of[op]]);
      total_ms += end_ms;
    }
    for (int unit = 0; unit < table_.unit_count(); ++unit) {
      latency_ms = std::max(latency_ms, free_ms_[unit] + window_.unit_tail_ms[unit]);
    }
    for (int op = 0; op < table_.operator_count() && ms_per_mj_ > 0; ++op) {
      latency_ms += ms_per_mj_ * table_.mj[op][state.processor_of[op]];
    }
    return {latency_ms, latency_ms + compactness_ * total_ms / table_.operator_count()};
  }

  Schedule schedule_of(const State& state) {
    (*this)(state);
    // A task's place is that of its last operator, which comes after all that the task reads.
    std::vector<Task> open(task_count_);
    Schedule schedule;
    for (const int op : state.order) {
      Task& task = open[task_of_[op]];
      task.processor = state.processor_of[op];
      task.operators.push_back(op);
      if (op == tasks_[task_of_[op]].last) schedule.push_back(std::move(task));
    }
    return schedule;
  }

 private:
  struct Running {
    double start_ms;
    double end_ms;
    int processor;
    int last;
    bool closed;
  };

  double place(int op, const State& state) {
    const int p = state.processor_of[op];
    const double task_ms = table_.processors[p].task_ms;
    const std::vector<int>& units = table_.units[p];
    int task = last_on_unit_[units.front()];
    double start_ms = 0;
    for (const int unit : units) {
      start_ms = std::max(start_ms, free_ms_[unit]);
      if (last_on_unit_[unit] != task) task = kNone;
    }
    double arrival_ms = window_.release_ms[op][p];  // inputs made here are there once it is free
    for (const Arc& arc : table_.dag.predecessors(op)) {
      const Running& source = tasks_[task_of_[arc.node]];
      if (source.processor == p) continue;
      arrival_ms =
          std::max(arrival_ms, source.end_ms + table_.delay_ms(source.processor, p, arc.bytes));
    }
    start_ms = std::max(start_ms, arrival_ms);
    Running placed{start_ms, start_ms + task_ms + table_.ms[op][p], p, op, false};
    bool joins =
        task_ms > 0 && task != kNone && tasks_[task].processor == p && !tasks_[task].closed;
    if (joins) {
      const double late_ms = std::max(0.0, arrival_ms - tasks_[task].start_ms);
      const double end_ms = tasks_[task].end_ms + late_ms + table_.ms[op][p];
      joins = end_ms <= placed.end_ms;
      if (joins) placed = {tasks_[task].start_ms + late_ms, end_ms, p, op, false};
    }
    if (!joins) task = task_count_++;
    if (task_ms > 0) {
      const auto is_elsewhere = [&](const Arc& arc) { return state.processor_of[arc.node] != p; };
      placed.closed =
          window_.read_later[op] || std::ranges::any_of(table_.dag.successors(op), is_elsewhere);
    }
    tasks_[task_of_[op] = task] = placed;
    for (const int unit : units) {
      free_ms_[unit] = placed.end_ms;
      last_on_unit_[unit] = task;
    }
    return placed.end_ms;
  }

  const Window& window_;
  const CostTable& table_;
  double ms_per_mj_;
  double compactness_;
  std::vector<int> task_of_;
  std::vector<Running> tasks_;
  int task_count_ = 0;
  std::vector<int> last_on_unit_;
  std::vector<double> free_ms_;
};

/// Makes random changes that keep a state valid.
class Mover {
 public:
  Mover(const CostTable& table, std::mt19937& random) : table_(table), random_(random) {}

  void change(State& state) {
    const int op = below(table_.operator_count());
    switch (below(10)) {
      case 0:
      case 1:
        return assign(state, op, pick_processor(state, op));
      case 2:
      case 3:
        return shift(state, op);
      case 4:
      case 5:
        assign(state, op, pick_processor(state, op));
        return shift(state, op);
      case 6:
        return assign_chain(state, op);
      case 7:
      case 8:
        return exchange(state, op, below(table_.operator_count()));
      default:
        return exchange_from(state, op);
    }
  }

 private:
  int below(size_t count) { return static_cast<int>((random_() * uint64_t{count}) >> 32); }

  void assign(State& state, int op, int processor) const {
    if (table_.can_run(op, processor)) state.processor_of[op] = processor;
  }

  /// Often a neighbour's, which saves a transfer.
  int pick_processor(const State& state, int op) {
    const auto arcs = below(2) == 0 ? table_.dag.predecessors(op) : table_.dag.successors(op);
    if (!arcs.empty() && below(2) == 0) {
      const int neighbours = state.processor_of[arcs[below(arcs.size())].node];
      if (neighbours != state.processor_of[op]) return neighbours;
    }
    const int count = table_.processor_count();
    return (state.processor_of[op] + 1 + below(count - 1)) % count;
  }

  /// Moves the operator towards a position, pushing along whatever must stay beyond it.
  void move_to(State& state, int op, int target) {
    const int from = index_of(state.order, op);
    const int step = target > from ? 1 : -1;
    carried_.assign(1, op);
    int write = from;
    for (int read = from; read != target;) {
      const int other = state.order[read += step];
      const auto ties = step > 0 ? table_.dag.predecessors(other) : table_.dag.successors(other);
      if (std::ranges::any_of(ties, [&](const Arc& arc) { return contains(carried_, arc.node); })) {
        carried_.push_back(other);
      } else {
        state.order[std::exchange(write, write + step)] = other;
      }
    }
    for (const int moved : carried_) state.order[std::exchange(write, write + step)] = moved;
  }

  void shift(State& state, int op) {
    const int size = isize(state.order);
    const int reach = below(2) == 0 ? size : 4;
    move_to(state, op,
            std::clamp(index_of(state.order, op) + below(2 * reach + 1) - reach, 0, size - 1));
  }

  /// The operator, with a run of those before or after it that share its processor.
  void assign_chain(State& state, int op) {
    const int from = state.processor_of[op];
    const int to = pick_processor(state, op);
    const bool forwards = below(2) == 0;
    while (true) {
      assign(state, op, to);
      const auto arcs = forwards ? table_.dag.successors(op) : table_.dag.predecessors(op);
      if (arcs.empty() || below(6) == 0) return;
      op = arcs[below(arcs.size())].node;
      if (state.processor_of[op] != from) return;
    }
  }

  void exchange(State& state, int a, int b) {
    const int processor_of_a = state.processor_of[a];
    assign(state, a, state.processor_of[b]);
    assign(state, b, processor_of_a);
    if (below(4) == 0) return;
    const int position_of_a = index_of(state.order, a);
    move_to(state, a, index_of(state.order, b));
    move_to(state, b, position_of_a);
  }

  /// Two processors trade all that they do from this operator on.
  void exchange_from(State& state, int op) {
    const int a = state.processor_of[op];
    const int b = pick_processor(state, op);
    for (int i = index_of(state.order, op); i < isize(state.order); ++i) {
      const int p = state.processor_of[state.order[i]];
      if (p == a || p == b) assign(state, state.order[i], a + b - p);
    }
  }

  const CostTable& table_;
  std::mt19937& random_;
  std::vector<int> carried_;
};

/// The current schedule, and others that small moves would not reach from it: everything on one
/// processor, and branches on single units where a team has the whole window now.
std::vector<State> starting_states(const Window& window) {
  const CostTable& table = window.table;
  const std::vector<int> operators = indices(table.operator_count());
  std::vector<State> states = {state_of(window.current, isize(operators))};
  for (int p = 0; p < table.processor_count(); ++p) {
    if (table.can_run_all({p}))
      states.push_back({operators, std::vector<int>(operators.size(), p)});
  }
  if (const auto schedule = heft_without_teams(table))
    states.push_back(state_of(*schedule, isize(operators)));
  return states;
}

double typical_ms(const CostTable& table) {
  double total_ms = 0;
  for (int op = 0; op < table.operator_count(); ++op) total_ms += std::ranges::min(table.ms[op]);
  return total_ms / table.operator_count();
}

}  // namespace

Schedule anneal(const Window& window, const Annealing& settings, std::mt19937& random) {
  Evaluator evaluate(window, settings);
  State best;
  Cost least;
  for (State& start : starting_states(window)) {
    if (const Cost cost = evaluate(start); cost < least) {
      least = cost;
      best = std::move(start);
    }
  }
  Mover mover(window.table, random);
  State current = best;
  State trial;
  Cost cost = least;
  double temperature = settings.heat * typical_ms(window.table);
  const double cooling = std::pow(kCold / settings.heat, 1.0 / static_cast<double>(settings.moves));
  for (long long move = 0; move < settings.moves; ++move, temperature *= cooling) {
    if (move % 256 == 0 && settings.deadline.passed()) break;
    mover.change(trial = current);
    const Cost trial_cost = evaluate(trial);
    if (trial_cost < least) {
      least = trial_cost;
      best = trial;
    }
    const double rise = trial_cost.guided_ms - cost.guided_ms;
    if (rise <= 0 ||
        (rise < 16 * temperature && random() < 0x1p32 * std::exp(-rise / temperature))) {
      std::swap(current, trial);
      cost = trial_cost;
    }
  }
  return evaluate.schedule_of(best);
}

}  // namespace parapipe
