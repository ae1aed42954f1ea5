// Fits the times of a cost table to measured runs: those of operators, tasks and transfers, the
// contention, and how much of each time follows a clock.
#pragma once

#include <vector>

#include "base/clock.h"
#include "formats/runs_file.h"

namespace parapipe {

/// What happens to the time of an operator on a processor where no run has had it.
enum class UnseenTimes {
  kStay,
  /// They move with those that were seen, as they should if the whole table was measured at another
  /// speed of the same machine.
  kFollow,
};

/// Each operator keeps its power, so its energy changes with its time. There must be a run.
CostTable fit_times(const CostTable& start, const std::vector<MeasuredRun>& runs,
                    UnseenTimes unseen, const Deadline& deadline = {});

}  // namespace parapipe
