#include "planner/context.h"

namespace parapipe {

SearchContext::SearchContext(const Deadline& deadline)
    : SearchContext({}, /*seed=*/0, /*work_ms=*/kInfinity, deadline) {}

SearchContext::SearchContext(const SearchSettings& settings, unsigned seed, double work_ms,
                             const Deadline& deadline)
    : shared_(std::make_shared<Shared>(Shared{settings, std::mt19937(seed)})),
      work_end_ms_(work_ms),
      deadline_(deadline) {}

bool SearchContext::should_stop() const {
  // The work comes first: a step that has done all of it was not cut short, however late it is.
  if (work_left_ms() <= 0) return true;
  if (!deadline_.passed()) return false;

  note_cut_short();
  return true;
}

bool SearchContext::can_afford(double work_ms) const {
  const BudgetShares& shares = settings().shares;
  if (work_ms <= shares.negligible_work_ms) return true;
  return work_ms <= work_left_ms() && has_time_for(work_ms / shares.work_of_time_limit);
}

bool SearchContext::has_time_for(double work_ms) const {
  if (work_ms <= std::max(settings().shares.negligible_work_ms, deadline_.remaining_ms())) {
    return true;
  }
  note_cut_short();
  return false;
}

SearchContext SearchContext::share(double fraction) const {
  SearchContext step = at_most(fraction * work_left_ms());
  step.deadline_ = deadline_.share(fraction + (1 - fraction) * settings().shares.clock_slack);
  return step;
}

SearchContext SearchContext::at_most(double work_ms) const {
  SearchContext step = *this;
  step.work_end_ms_ = std::min(work_end_ms_, work_done_ms() + work_ms);
  return step;
}

}  // namespace parapipe
