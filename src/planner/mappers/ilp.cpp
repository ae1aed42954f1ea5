// The integer program that both ILP mappers solve. docs/planner.md has it in symbols.
//
// A task is known by its leader, its lowest-numbered operator. Where tasks cost nothing, every
// operator leads its own, and the constraints on membership vanish.
//
// Variables
//   member(i, j, p)  binary: operator j is in the task that i leads, on processor p
//   before(i, j)     binary: i's task ends before j's starts; only for pairs with no path between
//   start(j), end(j) of the task that holds j
//   together(i, j)   for an edge: 1 only if both ends are in one task
//   latency          the objective
//
// Constraints
//   1. Each operator is in one task, on a processor that can run it, and so is that task's leader.
//   2. A task lasts its processor's task cost plus its members' times, and members share its span.
//   3. Along an edge between tasks, the reader starts after the writer ends plus the transfer.
//   4. Two tasks whose processors share a unit are in one order or the other.
//   5. Tasks wait for inputs and units from before the window, and the latency covers what follows.
//   6. Implied, to tighten the relaxation: a unit's work fits before each join, after each fork,
//      and into the latency.
#include "planner/mappers/ilp.h"

#include <bitset>

#include "planner/mappers/solver.h"

namespace parapipe {
namespace {

/// Up to this many operators, any may share a task. Beyond it, only those of one chain or of one
/// task in the starting schedule, or the program grows too large to solve.
constexpr int kMostFreelyJoined = 12;
constexpr int kMostOperatorsInWindow = 64;

using OperatorSet = std::bitset<kMostOperatorsInWindow>;

class Formulation {
 public:
  Formulation(const Window& window, double horizon_ms)
      : window_(window),
        table_(window.table),
        size_(table_.operator_count()),
        task_of_(task_of_each_operator(window.current, size_)),
        ancestors_(size_),
        member_(size_, size_),
        on_(size_, table_.processor_count()),
        leads_(size_, table_.processor_count()),
        duration_(size_) {
    ensure(size_ <= kMostOperatorsInWindow, "a window for the solver is small");
    find_ancestors();
    // Times count from when the window can first begin, and leave out what must follow in any case.
    double after_ms = kInfinity;
    for (int j = 0; j < size_; ++j) {
      for (int p = 0; p < table_.processor_count(); ++p) {
        if (!table_.can_run(j, p)) continue;
        if (table_.dag.predecessors(j).empty()) origin_ms_ = std::min(origin_ms_, release_ms(j, p));
        if (table_.dag.successors(j).empty()) after_ms = std::min(after_ms, tail_ms(j, p));
      }
    }
    after_ms_ = after_ms;
    scale_ = kSpan / std::max(horizon_ms - origin_ms_ - after_ms_, 1e-9);
    latency_ = program_.add_continuous(0, kBig);
    for (int j = 0; j < size_; ++j) {
      start_.push_back(program_.add_continuous(0, kBig));
      end_.push_back(program_.add_continuous(0, kBig));
    }
    add_tasks();
    add_edges();
    add_exclusion();
    add_borders();
    add_work_bounds();
  }

  const LinearProgram& program() const { return program_; }
  const Linear& latency() const { return latency_; }
  double to_ms(double latency) const { return origin_ms_ + after_ms_ + latency / scale_; }
  bool is_exact() const { return !tasks_cost() || size_ <= kMostFreelyJoined; }

  /// Empty if tasks that take no time have been put in a circle.
  Schedule schedule_of(const Solution& solution) const {
    Schedule tasks;
    std::vector<double> middles;
    for (int i = 0; i < size_; ++i) {
      for (int p = 0; p < table_.processor_count(); ++p) {
        if (solution.value_of(leads_[i][p]) < 0.5) continue;
        tasks.push_back({p, {}, 0});
        for (int j = i; j < size_; ++j) {
          if (solution.value_of(member_[i][j]) > 0.5) tasks.back().operators.push_back(j);
        }
        middles.push_back(solution.value_of(start_[i] + 0.5 * duration_[i]));
      }
    }
    Schedule ordered;
    for (const int task : order_by_priority(task_graph(tasks, table_.dag), middles))
      ordered.push_back(tasks[task]);
    return ordered.size() == tasks.size() ? ordered : Schedule{};
  }

 private:
  /// The starting schedule's length in the program's unit of time, and a bound on any time.
  static constexpr double kSpan = 100;
  static constexpr double kBig = kSpan * (1 + 1e-6);

  bool tasks_cost() const {
    return std::ranges::any_of(table_.processors, [](const Processor& p) { return p.task_ms > 0; });
  }

  /// Anything longer than the starting schedule is as good as impossible.
  double scaled(double ms) const { return std::clamp(ms * scale_, 0.0, 2 * kBig); }

  double release_ms(int j, int p) const {
    double ms = window_.release_ms[j][p];
    for (const int unit : table_.units[p]) ms = std::max(ms, window_.unit_release_ms[unit]);
    return ms;
  }

  double tail_ms(int j, int p) const {
    double ms = window_.tail_ms[j][p];
    for (const int unit : table_.units[p]) ms = std::max(ms, window_.unit_tail_ms[unit]);
    return ms;
  }

  void find_ancestors() {
    chain_ = indices(size_);
    for (int j = 0; j < size_; ++j) {
      const auto inputs = table_.dag.predecessors(j);
      for (const Arc& arc : inputs)
        ancestors_[j] |= OperatorSet(ancestors_[arc.node]).set(arc.node);
      if (inputs.size() == 1 && table_.dag.successors(inputs[0].node).size() == 1)
        chain_[j] = chain_[inputs[0].node];
    }
  }

  /// In the starting schedule. Its tasks are taken apart if tasks cost nothing.
  int first_leader(int j) const {
    return tasks_cost() ? std::ranges::min(window_.current[task_of_[j]].operators) : j;
  }

  bool may_share(int i, int j, int p) const {
    return table_.can_run(i, p) && table_.can_run(j, p) &&
           (i == j || (tasks_cost() && (size_ <= kMostFreelyJoined || chain_[i] == chain_[j] ||
                                        first_leader(j) == i)));
  }

  void add_tasks() {
    for (int j = 0; j < size_; ++j) {
      Linear placed;
      for (int i = j; i >= 0; --i) {
        for (int p = 0; p < table_.processor_count(); ++p) {
          if (!may_share(i, j, p)) continue;
          const Linear member = program_.add_binary(first_leader(j) == i &&
                                                    window_.current[task_of_[j]].processor == p);
          if (i == j) leads_[i][p] = member;
          if (i != j) program_.require_at_least(leads_[i][p], member);
          duration_[i] +=
              scaled(table_.ms[j][p] + (i == j ? table_.processors[p].task_ms : 0)) * member;
          member_[i][j] += member;
          on_[j][p] += member;
          placed += member;
        }
        if (i == j || member_[i][j].terms.empty()) continue;
        program_.require_at_least(start_[i] + kBig * (1 - member_[i][j]), start_[j]);
        program_.require_at_least(end_[j] + kBig * (1 - member_[i][j]), end_[i]);
      }
      program_.require_equal(placed, 1);
    }
    for (int i = 0; i < size_; ++i) program_.require_at_least(end_[i], start_[i] + duration_[i]);
  }

  void add_edges() {
    for (int j = 0; j < size_; ++j) {
      for (const auto& [i, bytes] : table_.dag.predecessors(j)) {
        Linear ready = end_[i];
        if (tasks_cost()) {
          const Linear together = program_.add_continuous(0, 1);
          for (int leader = 0; leader <= i; ++leader) {
            if (member_[leader][i].terms.empty()) continue;
            program_.require_at_least(1 - member_[leader][i] + member_[leader][j], together);
          }
          ready += -kBig * together;
          program_.require_at_least(end_[j],
                                    end_[i] + work(OperatorSet().set(j), kNone) - kBig * together);
        }
        program_.require_at_least(start_[j], ready);
        for (int p = 0; p < table_.processor_count(); ++p) {
          Linear delay;
          double longest = 0;
          for (int q = 0; q < table_.processor_count(); ++q) {
            const double time = scaled(table_.delay_ms(p, q, bytes));
            delay += time * on_[j][q];
            longest = std::max(longest, time);
          }
          if (longest == 0 || !table_.can_run(i, p)) continue;
          program_.require_at_least(start_[j], ready + delay - longest * (1 - on_[i][p]));
        }
      }
    }
  }

  /// 1 if operator i leads a task that holds the unit.
  Linear holds(int i, int unit) const {
    Linear sum;
    for (int p = 0; p < table_.processor_count(); ++p) {
      if (table_.unit_sets[p][unit]) sum += leads_[i][p];
    }
    return sum;
  }

  void add_exclusion() {
    for (int j = 0; j < size_; ++j) {
      for (int i = 0; i < j; ++i) {
        if (ancestors_[j][i]) continue;
        const Task& first = window_.current[task_of_[i]];
        const Task& second = window_.current[task_of_[j]];
        const bool clash = first_leader(i) == i && first_leader(j) == j &&
                           table_.overlap(first.processor, second.processor);
        const bool i_first = std::pair(task_of_[i], i) < std::pair(task_of_[j], j);
        const Linear before = program_.add_binary(clash && i_first);
        const Linear after = program_.add_binary(clash && !i_first);
        program_.require_at_least(start_[j] + kBig * (1 - before), end_[i]);
        program_.require_at_least(start_[i] + kBig * (1 - after), end_[j]);
        program_.require_at_least(1, before + after);
        for (int unit = 0; unit < table_.unit_count(); ++unit) {
          program_.require_at_least(before + after, holds(i, unit) + holds(j, unit) - 1);
        }
      }
    }
  }

  void add_borders() {
    for (int j = 0; j < size_; ++j) {
      Linear release;
      Linear tail;
      for (int p = 0; p < table_.processor_count(); ++p) {
        release += scaled(release_ms(j, p) - origin_ms_) * on_[j][p];
        tail += scaled(tail_ms(j, p) - after_ms_) * on_[j][p];
      }
      program_.require_at_least(start_[j], release);
      program_.require_at_least(latency_, end_[j] + tail);
    }
  }

  /// The time that these operators take on a unit, or on any if it is kNone.
  Linear work(const OperatorSet& operators, int unit) const {
    Linear sum;
    for (int j = 0; j < size_; ++j) {
      for (int p = 0; p < table_.processor_count() && operators[j]; ++p) {
        if (unit != kNone && !table_.unit_sets[p][unit]) continue;
        sum += scaled(table_.ms[j][p]) * on_[j][p];
      }
    }
    return sum;
  }

  void add_work_bounds() {
    for (int unit = 0; unit < table_.unit_count(); ++unit) {
      Linear load = work(OperatorSet().set(), unit);
      for (int j = 0; j < size_; ++j) {
        for (int p = 0; p < table_.processor_count(); ++p) {
          if (table_.unit_sets[p][unit])
            load += scaled(table_.processors[p].task_ms) * leads_[j][p];
        }
        const Linear own = work(OperatorSet().set(j), kNone);
        if (table_.dag.predecessors(j).size() > 1)
          program_.require_at_least(end_[j], work(ancestors_[j], unit) + own);
        if (table_.dag.successors(j).size() > 1) {
          OperatorSet descendants;
          for (int k = j + 1; k < size_; ++k) descendants[k] = ancestors_[k][j];
          program_.require_at_least(latency_, start_[j] + own + work(descendants, unit));
        }
      }
      program_.require_at_least(latency_, load);
    }
  }

  const Window& window_;
  const CostTable& table_;
  int size_;
  std::vector<int> task_of_;
  std::vector<OperatorSet> ancestors_;
  std::vector<int> chain_;
  double origin_ms_ = kInfinity;
  double after_ms_ = 0;
  double scale_ = 1;

  LinearProgram program_;
  Grid<Linear> member_;  // by leader and operator, summed over processors
  Grid<Linear> on_;      // by operator and processor, summed over leaders
  Grid<Linear> leads_;   // by operator and processor
  std::vector<Linear> duration_;
  std::vector<Linear> start_;
  std::vector<Linear> end_;
  Linear latency_;
};

}  // namespace

Schedule solve_window(const Window& window, const Deadline& deadline, Solve& solve) {
  const double began_ms = now_ms();
  Schedule best = window.current;
  solve.start_ms = solve.result_ms = latency_ms(window, best);
  const Formulation formulation(window, solve.start_ms);
  const Solution solution = formulation.program().minimise(formulation.latency(), deadline);
  if (!solution.values.empty()) {
    Schedule found = formulation.schedule_of(solution);
    if (!found.empty() && latency_ms(window, found) < solve.start_ms) {
      best = std::move(found);
      solve.result_ms = latency_ms(window, best);
    }
  }
  solve.placed = window.table.operator_count();
  solve.variables = formulation.program().variable_count();
  solve.constraints = formulation.program().constraint_count();
  solve.status = solution.status;
  solve.bound_ms = std::min(solve.result_ms, formulation.to_ms(std::max(0.0, solution.bound)));
  // The solver's tolerances leave its bound a hair under the optimum that it has proved.
  if (solution.is_optimal && solve.bound_ms > solve.result_ms * (1 - 1e-5))
    solve.bound_ms = solve.result_ms;
  solve.is_exact = formulation.is_exact();
  solve.seconds = (now_ms() - began_ms) / 1000;
  return best;
}

}  // namespace parapipe
