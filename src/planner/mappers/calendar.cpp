#include "planner/mappers/calendar.h"

#include <utility>

namespace parapipe {
namespace {

/// Whether a task fits is decided by adding its duration to its start. Subtracting the ends of the
/// gap may round the other way, so this errs towards a longer gap. A gap that is only a little too
/// short is then looked at, and refused.
double generous_length_ms(Interval gap) { return gap.end_ms * (1 + 1e-15) - gap.start_ms; }

}  // namespace

Calendar::Calendar(const CostTable& table) : free_(table.processor_count()) {
  for (int op = 0; op < table.operator_count(); ++op) {
    for (int p = 0; p < isize(free_); ++p) {
      free_[p].shortest_task_ms = std::min(free_[p].shortest_task_ms, lone_task_ms(table, op, p));
    }
  }
  for (int p = 0; p < isize(free_); ++p) {
    free_[p].gaps = make_gap({0, kInfinity}, free_[p]);
    for (int q = 0; q < isize(free_); ++q) {
      if (table.overlap(p, q)) free_[p].overlapping.push_back(q);
    }
  }
}

Interval Calendar::first_gap(int processor, double ready_ms, double duration_ms) const {
  const Gap* gap = first_fit(free_[processor].gaps.get(), ready_ms, duration_ms);
  ensure(gap != nullptr, "a processor's last gap never ends");
  const double start_ms = std::max(ready_ms, gap->time.start_ms);
  return {start_ms, start_ms + duration_ms};
}

void Calendar::book(int processor, Interval run) {
  for (const int other : free_[processor].overlapping) take_time(free_[other], run);
}

Calendar::Tree Calendar::with_longest_updated(Tree tree) {
  tree->longest_ms = generous_length_ms(tree->time);
  if (tree->earlier) tree->longest_ms = std::max(tree->longest_ms, tree->earlier->longest_ms);
  if (tree->later) tree->longest_ms = std::max(tree->longest_ms, tree->later->longest_ms);
  return tree;
}

Calendar::Tree Calendar::concatenate(Tree first, Tree second) {
  if (!first) return second;
  if (!second) return first;
  if (first->priority > second->priority) {
    first->later = concatenate(std::move(first->later), std::move(second));
    return with_longest_updated(std::move(first));
  }
  second->earlier = concatenate(std::move(first), std::move(second->earlier));
  return with_longest_updated(std::move(second));
}

template <typename Predicate>
Calendar::Tree Calendar::take_early(Tree& tree, const Predicate& is_early) {
  if (!tree) return nullptr;
  if (!is_early(tree->time)) {
    Tree early = take_early(tree->earlier, is_early);
    tree = with_longest_updated(std::move(tree));
    return early;
  }
  Tree early = std::move(tree);
  tree = std::move(early->later);
  early->later = take_early(tree, is_early);
  return with_longest_updated(std::move(early));
}

const Calendar::Gap* Calendar::first_fit(const Gap* tree, double ready_ms, double duration_ms) {
  for (; tree != nullptr && tree->longest_ms >= duration_ms; tree = tree->later.get()) {
    if (tree->time.end_ms < ready_ms + duration_ms) continue;  // and so do all earlier gaps
    if (const Gap* found = first_fit(tree->earlier.get(), ready_ms, duration_ms)) return found;
    if (tree->time.start_ms + duration_ms <= tree->time.end_ms) return tree;
  }
  return nullptr;
}

Calendar::Tree Calendar::make_gap(Interval time, const FreeTime& free) {
  if (time.end_ms < time.start_ms + free.shortest_task_ms) return nullptr;
  return with_longest_updated(std::make_unique<Gap>(Gap{.time = time, .priority = random_()}));
}

// The run of another processor may cover several gaps, or none. Of those that it meets, only the
// start of the first and the end of the last can remain.
void Calendar::take_time(FreeTime& free, Interval run) {
  Tree before = take_early(free.gaps, [&](Interval gap) { return gap.end_ms <= run.start_ms; });
  const Tree met = take_early(free.gaps, [&](Interval gap) { return gap.start_ms < run.end_ms; });
  if (met) {
    const Gap* first = met.get();
    while (first->earlier) first = first->earlier.get();
    const Gap* last = met.get();
    while (last->later) last = last->later.get();

    before = concatenate(std::move(before), make_gap({first->time.start_ms, run.start_ms}, free));
    free.gaps = concatenate(make_gap({run.end_ms, last->time.end_ms}, free), std::move(free.gaps));
  }
  free.gaps = concatenate(std::move(before), std::move(free.gaps));
}

}  // namespace parapipe
