// Comparing a computed tensor with the expected one, as `verify` and `tune` do to check a plan's
// outputs.
#pragma once

#include <parapipe/tensor.h>

#include <optional>
#include <string>

namespace parapipe {

/// How far a tensor is from the one expected.
struct Difference {
  /// The largest error of any element, divided by the largest magnitude among the expected
  /// elements. It is infinite if the types, the shapes or any integer elements differ. Elements
  /// that are excused as flips do not count.
  double relative_error = 0;
  /// Tells the user how the tensors differ. It is empty if they agree within the tolerance.
  std::string problem;
  /// The fraction of the elements that compare_by_agreement() found to have flipped.
  double flipped = 0;
};

/// Returns the relative error that is allowed by default for this type. It is 0 for integers and
/// booleans, which must match exactly.
double default_tolerance(DType type);

/// Compares two tensors. If `tolerance` is given, it replaces the default for floating-point types.
/// NaNs and infinities must be in the same places in both tensors.
Difference compare(const Tensor& actual, const Tensor& expected,
                   std::optional<double> tolerance = {});

/// Compares tensors of labels, indices or the like. Where two scores nearly tie, rounding decides
/// which label wins, so a few elements may be wholly different. The tolerance is also the fraction
/// of the elements that may, and by default that is as for float32.
Difference compare_by_agreement(const Tensor& actual, const Tensor& expected,
                                std::optional<double> tolerance = {});

/// Whether any element is a finite number. A tensor with none matches almost any wrong result.
bool has_a_number(const Tensor& tensor);

}  // namespace parapipe
