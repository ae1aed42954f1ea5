// When each processor is free, for the list schedulers. Unlike UnitTimes, a calendar can put a task
// into a gap between earlier ones.
#pragma once

#include <memory>
#include <random>
#include <vector>

#include "schedule/cost_model.h"

namespace parapipe {

/// Finding a gap and booking it take logarithmic time, however many tasks have been booked.
class Calendar {
 public:
  /// All the table's processors are free from time 0.
  explicit Calendar(const CostTable& table);

  /// The earliest run from `ready_ms` on for which all the processor's units are free. It must be
  /// no shorter than the processor's quickest operator is as a task.
  Interval first_gap(int processor, double ready_ms, double duration_ms) const;

  /// Takes the time from the processor, and from all others that share a unit with it.
  void book(int processor, Interval run);

 private:
  /// A node of a treap: a binary tree that is sorted by time, and that stays balanced because each
  /// node has a higher random priority than those below it.
  struct Gap;
  using Tree = std::unique_ptr<Gap>;
  struct Gap {
    Interval time;
    std::minstd_rand::result_type priority = 0;
    /// The length of the longest gap here or below.
    double longest_ms = 0;
    Tree earlier;
    Tree later;
  };

  struct FreeTime {
    Tree gaps;
    /// A gap that is shorter than this can hold no task, so it is not kept.
    double shortest_task_ms = kInfinity;
    /// The processors that share a unit with this one, and itself.
    std::vector<int> overlapping;
  };

  static Tree with_longest_updated(Tree tree);
  static Tree concatenate(Tree first, Tree second);
  /// Takes the gaps for which `is_early` holds out of the tree. They must be its first ones.
  template <typename Predicate>
  static Tree take_early(Tree& tree, const Predicate& is_early);
  static const Gap* first_fit(const Gap* tree, double ready_ms, double duration_ms);

  /// A tree of one gap, or an empty one if no task would fit.
  Tree make_gap(Interval time, const FreeTime& free);
  void take_time(FreeTime& free, Interval run);

  /// By processor.
  std::vector<FreeTime> free_;
  /// It only shapes the trees, and has no effect on any result.
  std::minstd_rand random_;
};

}  // namespace parapipe
