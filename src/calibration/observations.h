// What a fit compares of a run: its figures as measured, and as a cost table predicts them.
#pragma once

#include <vector>

#include "formats/runs_file.h"

namespace parapipe {

/// Neighbouring operators are fitted together in so many segments, or each alone if there are no
/// more. That keeps a fit's size apart from the model's, and evens out the noise of short tasks.
inline constexpr int kFittedSegments = 32;

/// By operator: the number of its segment.
std::vector<int> fitted_segments(const Dag& dag);

/// One measured figure of a run.
struct Observation {
  enum class Kind { kFps, kLatency, kWatts, kTaskTime };
  Kind kind;
  /// For a time of tasks: those whose times are summed, counted over all lanes. They are on one
  /// processor, and begin in one segment.
  std::vector<int> tasks;
};

/// The frame rate, and whatever else the run has of latency and tasks' times.
std::vector<Observation> observed_times(const MeasuredRun& run, const std::vector<int>& segments);

/// The logarithm of the predicted figure over the measured one.
double log_error(const Observation& observation, const RunFigures& predicted,
                 const RunFigures& measured);

/// By a quick simulation. The table must be at the plan's clocks.
RunFigures predict_quickly(const CostTable& table, const Plan& plan);

/// For each run, the number of its cut: runs have the same one if they differ only in their clocks.
/// With `by_clocks`, their clocks must be the same too. Cuts are numbered as they first occur.
std::vector<int> number_the_cuts(const std::vector<MeasuredRun>& runs, bool by_clocks = false);

}  // namespace parapipe
