// The whole of `calibrate`: fits a cost table to runs, and finds its error on runs that it has not
// seen.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/progress.h"
#include "formats/runs_file.h"

namespace parapipe {

/// How well one kind of figure is predicted, over the runs that have it.
struct Accuracy {
  struct Point {
    /// The run's line in its file.
    int line;
    double measured;
    /// By the table that was given. It is absent for a power that the table does not know.
    std::optional<double> before;
    /// By the table that was fitted to all the runs.
    double fitted;
    /// By a table that was fitted without the run's group. It is absent if there is only one group,
    /// and for the power of a processor that no other group has used.
    std::optional<double> held_out;
  };

  /// "fps", "latency_ms" or "watts".
  std::string figure;
  /// What the runs of a group have in common, as a noun: "cut" or "setting".
  std::string group;
  int group_count = 0;
  std::vector<Point> points;

  /// Root mean square percentage errors, as fractions, over the points that have such a prediction.
  std::optional<double> error_before;
  double error_fitted = 0;
  std::optional<double> error_held_out;
};

struct Calibration {
  CostTable table;
  int run_count = 0;
  /// The frame rate comes first. The others are there if any run has them.
  std::vector<Accuracy> accuracies;
  /// The lines of the runs that are so far from the fitted table that they had almost no effect.
  std::vector<int> suspect_lines;
  /// The processors that no run has used, and those that have operators of unknown energy although
  /// some run has a power.
  std::vector<std::string> unused;
  std::vector<std::string> without_energy;
};

/// There must be at least one run. Throws Interrupted.
Calibration calibrate(const CostTable& start, const std::vector<MeasuredRun>& runs,
                      const Progress& progress = {});

}  // namespace parapipe
