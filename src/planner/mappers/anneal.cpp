#include "planner/mappers/anneal.h"

#include <cmath>
#include <random>
#include <utility>

#include "planner/mappers/evaluator.h"
#include "planner/mappers/heuristics.h"

namespace parapipe {
namespace {

/// Makes random changes that keep a placement valid.
///
/// Giving one operator another processor seldom helps by itself, since it adds two transfers and
/// upsets the balance. So there are also moves that take a whole chain, and moves that give work
/// back in exchange.
class Mover {
 public:
  Mover(const CostTable& table, std::mt19937& random)
      : table_(table), random_(random), is_carried_(table.operator_count(), 0) {}

  void change(OperatorPlacement& placement) {
    const int op = below(table_.operator_count());
    const int kind = below(10);
    if (kind < 2) {
      assign(placement, op, pick_processor(placement, op));
    } else if (kind < 4) {
      shift(placement, op);
    } else if (kind < 6) {
      assign(placement, op, pick_processor(placement, op));
      shift(placement, op);
    } else if (kind < 7) {
      assign_chain(placement, op);
    } else if (kind < 9) {
      exchange(placement, op, below(table_.operator_count()));
    } else {
      exchange_from(placement, op);
    }
  }

 private:
  int below(size_t count) { return random_below(random_, count); }
  bool one_in(int count) { return below(count) == 0; }

  /// Does nothing if the processor cannot run the operator.
  void assign(OperatorPlacement& placement, int op, int processor) const {
    if (table_.can_run(op, processor)) placement.processor_of[op] = processor;
  }

  /// Another processor for the operator. It is often a neighbour's, which saves a transfer.
  int pick_processor(const OperatorPlacement& placement, int op) {
    const int own = placement.processor_of[op];
    const auto arcs = one_in(2) ? table_.dag.predecessors(op) : table_.dag.successors(op);
    if (!arcs.empty() && one_in(2)) {
      const int neighbours = placement.processor_of[arcs[below(arcs.size())].node];
      if (neighbours != own) return neighbours;
    }
    const int any_other = below(table_.processor_count() - 1);
    return any_other < own ? any_other : any_other + 1;
  }

  /// Moves the operator at position `from` of the order towards position `target`. On its way it
  /// cannot pass an operator that it depends on or that depends on it, so it pushes those along.
  void move(OperatorPlacement& placement, int from, int target) {
    std::vector<int>& order = placement.order;
    const int step = target > from ? 1 : -1;
    const auto carry = [&](int op) {
      carried_.push_back(op);
      is_carried_[op] = 1;
    };
    const auto is_carried = [&](const Arc& arc) { return is_carried_[arc.node] != 0; };

    // The operators that are passed close up behind the carried ones.
    carried_.clear();
    carry(order[from]);
    int write = from;
    for (int read = from; read != target;) {
      read += step;
      const int other = order[read];
      const auto ties = step > 0 ? table_.dag.predecessors(other) : table_.dag.successors(other);
      if (std::ranges::any_of(ties, is_carried)) {
        carry(other);
      } else {
        order[write] = other;
        write += step;
      }
    }

    for (const int op : carried_) {
      order[write] = op;
      write += step;
      is_carried_[op] = 0;
    }
  }

  /// Moves the operator in the order, either a few places or anywhere.
  void shift(OperatorPlacement& placement, int op) {
    constexpr int kFewPlaces = 4;
    const int size = isize(placement.order);
    const int reach = one_in(2) ? size : kFewPlaces;
    const int from = index_of(placement.order, op);
    move(placement, from, std::clamp(from - reach + below(2 * reach + 1), 0, size - 1));
  }

  /// Reassigns the operator, with a path of those before or after it that share its processor.
  void assign_chain(OperatorPlacement& placement, int op) {
    constexpr int kMeanLength = 6;
    const int from = placement.processor_of[op];
    const int to = pick_processor(placement, op);
    const bool forwards = one_in(2);
    while (true) {
      assign(placement, op, to);
      const auto arcs = forwards ? table_.dag.successors(op) : table_.dag.predecessors(op);
      if (arcs.empty() || one_in(kMeanLength)) return;
      op = arcs[below(arcs.size())].node;
      if (placement.processor_of[op] != from) return;
    }
  }

  /// Two operators trade their processors, and usually their places in the order too.
  void exchange(OperatorPlacement& placement, int a, int b) {
    const int processor_of_a = placement.processor_of[a];
    assign(placement, a, placement.processor_of[b]);
    assign(placement, b, processor_of_a);
    if (one_in(4)) return;

    const int position_of_a = index_of(placement.order, a);
    move(placement, position_of_a, index_of(placement.order, b));
    move(placement, index_of(placement.order, b), position_of_a);
  }

  /// Two processors trade all that they do from this operator on.
  void exchange_from(OperatorPlacement& placement, int op) {
    const int a = placement.processor_of[op];
    const int b = pick_processor(placement, op);
    for (int i = index_of(placement.order, op); i < isize(placement.order); ++i) {
      const int later = placement.order[i];
      const int p = placement.processor_of[later];
      if (p == a || p == b) assign(placement, later, p == a ? b : a);
    }
  }

  const CostTable& table_;
  std::mt19937& random_;
  /// For move(), as a list and as a flag for each operator.
  std::vector<int> carried_;
  std::vector<int> is_carried_;
};

/// The current schedule, and others that small moves would not reach from it: everything on one
/// processor, and branches on single units where a team has the whole window now.
std::vector<OperatorPlacement> starting_placements(const Window& window) {
  const CostTable& table = window.table;
  const int size = table.operator_count();
  std::vector<OperatorPlacement> placements = {placement_of(window.current, size)};
  for (int p = 0; p < table.processor_count(); ++p) {
    if (table.can_run_all({p})) placements.push_back({indices(size), std::vector<int>(size, p)});
  }
  if (const auto schedule = heft_without_teams(table)) {
    placements.push_back(placement_of(*schedule, size));
  }
  return placements;
}

double typical_operator_ms(const CostTable& table) {
  double total_ms = 0;
  for (int op = 0; op < table.operator_count(); ++op) total_ms += least_operator_ms(table, op);
  return total_ms / table.operator_count();
}

class Annealer {
 public:
  Annealer(const Window& window, const AnnealingRun& run, const SearchContext& context)
      : run_(run),
        context_(context),
        typical_ms_(typical_operator_ms(window.table)),
        evaluator_(window, run.ms_per_mj),
        mover_(window.table, context.random()) {
    for (const OperatorPlacement& start : starting_placements(window)) {
      keep_if_best(start, evaluator_.evaluate(start));
    }
    current_ = best_;
    current_cost_ = evaluator_.evaluate(current_);
  }

  Schedule run() {
    // Moves are made in batches, because reading the clock takes as long as a move.
    constexpr int64_t kBatch = 256;
    const double coldest = context_.settings().annealing.coldest;
    const double cooling = std::pow(coldest / run_.heat, 1.0 / static_cast<double>(run_.moves));
    double temperature_ms = run_.heat * typical_ms_;

    for (int64_t done = 0; done < run_.moves && !context_.should_stop(); done += kBatch) {
      const int64_t batch = std::min(kBatch, run_.moves - done);
      for (int64_t i = 0; i < batch; ++i) {
        try_a_move(temperature_ms);
        temperature_ms *= cooling;
      }
      charge_for(batch);
    }
    return evaluator_.schedule_of(best_);
  }

 private:
  void charge_for(int64_t moves) {
    const int64_t operators = moves * isize(current_.order);
    context_.charge(&WorkPrices::annealing_move, moves);
    context_.charge(&WorkPrices::annealing_move_per_operator, operators);
    context_.charge(&WorkPrices::annealing_timed_operator, evaluator_.take_timed_count());
    if (evaluator_.joins()) context_.charge(&WorkPrices::annealing_joins_per_operator, operators);
  }

  /// The cost that decides which moves are accepted.
  double guiding_ms(const PlacementCost& cost) const {
    return cost.ms + run_.compactness * cost.mean_end_ms;
  }

  void keep_if_best(const OperatorPlacement& placement, const PlacementCost& cost) {
    const bool is_quicker = cost.ms < best_cost_.ms * (1 - 1e-12);
    const bool wins_a_tie = cost.ms <= best_cost_.ms && guiding_ms(cost) < guiding_ms(best_cost_);
    if (!is_quicker && !wins_a_tie) return;
    best_ = placement;
    best_cost_ = cost;
  }

  void try_a_move(double temperature_ms) {
    trial_ = current_;
    mover_.change(trial_);
    if (trial_ == current_) return;

    // The allowance is drawn first, so that the evaluator can give up on a move that exceeds it.
    // Compactness could make up for a little more, and we grant it what a gain of one typical
    // operator in the mean end time would bring.
    const double allowance_ms = random_allowance(context_.random(), temperature_ms);
    const double rounding_ms = current_cost_.ms * 1e-12;
    const double limit_ms =
        current_cost_.ms + allowance_ms + run_.compactness * typical_ms_ + rounding_ms;
    const std::optional<PlacementCost> cost =
        evaluator_.evaluate_change(current_, trial_, limit_ms);
    if (!cost) return;

    keep_if_best(trial_, *cost);
    if (guiding_ms(*cost) > guiding_ms(current_cost_) + allowance_ms) return;
    evaluator_.accept();
    std::swap(current_, trial_);
    current_cost_ = *cost;
  }

  const AnnealingRun& run_;
  const SearchContext& context_;
  double typical_ms_;
  Evaluator evaluator_;
  Mover mover_;

  OperatorPlacement current_;
  PlacementCost current_cost_;
  OperatorPlacement best_;
  PlacementCost best_cost_;
  /// A member only so that its memory is reused.
  OperatorPlacement trial_;
};

}  // namespace

Schedule anneal(const Window& window, const AnnealingRun& run, const SearchContext& context) {
  return Annealer(window, run, context).run();
}

}  // namespace parapipe
