// What every step of the search is given: the settings, the random numbers and a budget.
//
// A search that stopped by the clock would give other plans on every run. So the budget counts work
// instead. Each step reports what it has done (moves, simulated tasks, solver iterations), a fixed
// price turns that into nominal milliseconds, and all decisions rest on those. The clock is only a
// backstop for a machine that is slower than the prices assume. When it does stop a step, the
// context remembers, and the search tells the user that the result may not repeat.
//
// The price of this is that a fast machine does not use all of the time that it is given.
#pragma once

#include <cmath>
#include <cstdint>
#include <memory>
#include <random>

#include "base/clock.h"
#include "formats/plan_scope.h"
#include "planner/settings.h"

namespace parapipe {

/// A cheap handle. Copies and shares of a context draw the same stream of random numbers and add to
/// the same count of work; only the points at which they must stop differ. Not thread safe.
class SearchContext {
 public:
  /// Default settings and no limit on work, for a caller that only has a deadline.
  SearchContext(const Deadline& deadline = {});
  SearchContext(const SearchSettings& settings, unsigned seed, double work_ms,
                const Deadline& deadline);

  const SearchSettings& settings() const { return shared_->settings; }
  std::mt19937& random() const { return shared_->random; }

  /// What some work counts for, as in `price_ms(&WorkPrices::simulated_job, jobs)`.
  double price_ms(double WorkPrices::* kind, double count) const {
    return settings().prices_ns.*kind * count / 1e6;
  }
  /// Counts work that has been done.
  void charge(double WorkPrices::* kind, double count) const { charge_ms(price_ms(kind, count)); }
  void charge_ms(double work_ms) const { shared_->work_done_ms += work_ms; }
  /// By the whole search.
  double work_done_ms() const { return shared_->work_done_ms; }
  double work_left_ms() const { return std::max(0.0, work_end_ms_ - work_done_ms()); }

  /// Whether the work is used up, or else the deadline has passed, which cuts the search short.
  bool should_stop() const;

  /// Whether to begin a step of this much work that cannot stop halfway, such as a pass over a
  /// large graph. It must fit in the work that is left, and in the time even on a slow machine. A
  /// step that is too small to matter may always begin.
  bool can_afford(double work_ms) const;
  /// The same by the clock alone, for a step that is worth more than its share of the work.
  bool has_time_for(double work_ms) const;

  /// For a step that may use this fraction of the work that is left. It gets a little more than the
  /// same fraction of the time, so that on a slow machine the later steps still get a turn.
  SearchContext share(double fraction) const;
  /// For a step that may do at most this much work.
  SearchContext at_most(double work_ms) const;

  /// A step that reads the deadline itself must call note_cut_short() if that changes what it does.
  const Deadline& deadline() const { return deadline_; }
  void note_cut_short() const { shared_->was_cut_short = true; }
  bool was_cut_short() const { return shared_->was_cut_short; }

 private:
  struct Shared {
    SearchSettings settings;
    std::mt19937 random;
    double work_done_ms = 0;
    bool was_cut_short = false;
  };

  std::shared_ptr<Shared> shared_;
  /// The value of work_done_ms() at which this step must stop.
  double work_end_ms_;
  Deadline deadline_;
};

/// Operators plus edges: what the work of one pass over a graph is counted in.
inline double graph_size(const PlanScope& scope) {
  return scope.operator_count() + isize(scope.dag.edges());
}

/// The work of one pass over a whole schedule, such as joining its tasks or changing a window.
inline double rescheduling_ms(const PlanScope& scope, const SearchContext& context) {
  return context.price_ms(&WorkPrices::rescheduling, graph_size(scope));
}

/// A random whole number from 0 to `count` - 1. Unlike the standard distributions, it is the same
/// with every standard library.
inline int random_below(std::mt19937& random, size_t count) {
  return static_cast<int>((random() * uint64_t{count}) >> 32);
}

/// How much worse an annealing move may be and still be accepted. Drawing this before the move is
/// the Metropolis rule: a rise of d is accepted with probability exp(-d / temperature).
inline double random_allowance(std::mt19937& random, double temperature) {
  const float uniform = (static_cast<float>(random()) + 1) * 0x1p-32F;  // above 0, and at most 1
  return -temperature * std::log(uniform);
}

}  // namespace parapipe
