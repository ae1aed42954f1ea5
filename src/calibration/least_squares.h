// Nonlinear least squares, by Eigen's Levenberg-Marquardt solver.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "base/clock.h"
#include "base/grid.h"

namespace parapipe {

struct Residuals {
  int count = 0;
  std::function<std::vector<double>(const std::vector<double>& unknowns)> values;
  /// By residual and unknown. They may be approximate. It is empty if time ran out.
  std::function<std::optional<Grid<double>>(const std::vector<double>& unknowns)> derivatives;
};

/// Starts from `unknowns`, and returns those that make the sum of the squares of the residuals and
/// of the unknowns themselves least. So each unknown has a prior of 0, with a deviation of 1. At
/// the deadline, it returns the best so far.
std::vector<double> least_squares(const Residuals& residuals, std::vector<double> unknowns,
                                  const Deadline& deadline);

}  // namespace parapipe
