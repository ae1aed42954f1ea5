// Fits the times of a cost table to measured runs: those of operators, tasks and transfers, the
// contention, and how much of each time follows a clock.
#pragma once

#include <vector>

#include "base/clock.h"
#include "formats/runs_file.h"

namespace parapipe {

/// What is known of the table that a fit starts from.
enum class StartingTable {
  /// It may be a guess, or from another board. What no run has had stays as it is.
  kAny,
  /// It was measured moments ago, perhaps at another speed of the same machine. So times that no
  /// run has had move with the rest, twins stay alike, and the cores' contention moves as one.
  kJustProfiled,
};

/// Each operator keeps its power, so its energy changes with its time. There must be a run.
CostTable fit_times(const CostTable& start, const std::vector<MeasuredRun>& runs,
                    StartingTable kind, const Deadline& deadline = {});

}  // namespace parapipe
