#pragma once

#include <parapipe/tensor.h>

#include <optional>
#include <string>

namespace parapipe {

/// How far a tensor is from the one expected.
struct Difference {
  /// The largest error, as a fraction of the largest expected element.
  double relative_error = 0;
  /// Empty if the two agree; otherwise how they differ.
  std::string problem;
};

/// The relative error allowed by default. Integers and booleans must match exactly.
double default_tolerance(DType type);

/// `tolerance` replaces the default for floating-point types. NaN and infinities must be in the
/// same places.
Difference compare(const Tensor& actual, const Tensor& expected,
                   std::optional<double> tolerance = {});

}  // namespace parapipe
