// Finds the operators that cause most of the error of computing in half precision.
//
// Trying each operator by itself would take a compilation for each. But errors from different
// places are nearly independent, so their squares add up, and most of the total usually comes from
// a few places. The search therefore keeps halving the run of operators that has the largest error.
// It then takes runs out of half precision, first those with the most error for the time that they
// save.
#pragma once

#include <functional>
#include <vector>

#include "base/clock.h"

namespace parapipe {

struct SensitivityProblem {
  /// Those that could compute in half precision, in the order in which they run.
  std::vector<int> operators;

  /// By operator, the time that it saves there.
  std::vector<double> saved_ms;

  /// Measures the outputs' error with just these operators in half precision. It may be infinite.
  std::function<double(const std::vector<int>& in_half)> error_with;
  double allowed_error = 0;
};

/// The operators that must stay exact. The error without them has been measured to be allowed, or
/// else they are all of the operators. With less time, the runs are longer and more of them stay.
std::vector<int> find_sensitive_operators(const SensitivityProblem& problem,
                                          const Deadline& deadline);

}  // namespace parapipe
