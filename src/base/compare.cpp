#include "base/compare.h"

#include <cmath>

#include "base/base.h"
#include "base/dtype.h"

namespace parapipe {

double default_tolerance(DType type) {
  switch (type) {
    case DType::kFloat64:
      return 1e-4;  // a float64 output often comes from float32 steps
    case DType::kFloat32:
      return 3e-3;
    case DType::kFloat16:
      return 1e-2;
    case DType::kBfloat16:
      return 5e-2;
    default:
      return 0;
  }
}

Difference compare(const Tensor& actual, const Tensor& expected, std::optional<double> tolerance) {
  const DType type = expected.type();
  if (actual.type() != type || actual.shape() != expected.shape()) {
    return {kInfinity,
            fmt::format("it is {} {}, not {} {}", info(actual.type()).name,
                        shape_text(actual.shape()), info(type).name, shape_text(expected.shape()))};
  }

  // Identical bytes settle the matter for every type, and only floating-point types may differ.
  const std::string_view bytes = bytes_of(actual);
  const auto first_difference = std::ranges::mismatch(bytes, bytes_of(expected)).in1;
  if (first_difference == bytes.end()) return {};
  size_t worst = (first_difference - bytes.begin()) * 8 / info(type).bits;
  if (!is_floating(type)) return {kInfinity, fmt::format("element {} is not the same", worst)};

  // Errors are judged against the largest expected element, not element by element: a value near
  // zero can have a huge relative error from rounding alone.
  double largest_expected = 0;
  double worst_error = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    const double got = element(actual, i);
    const double wanted = element(expected, i);
    if (std::isfinite(wanted)) largest_expected = std::max(largest_expected, std::abs(wanted));
    if (got == wanted || (std::isnan(got) && std::isnan(wanted))) continue;
    const double error = std::isfinite(got - wanted) ? std::abs(got - wanted) : kInfinity;
    if (error > worst_error) {
      worst_error = error;
      worst = i;
    }
  }
  if (worst_error == 0) return {};

  const double relative = worst_error / largest_expected;
  const double allowed = tolerance.value_or(default_tolerance(type));
  if (relative <= allowed) return {relative, ""};
  return {relative,
          fmt::format("element {} is {:g}, not {:g}: off by {:.3g}% of the largest element, and "
                      "{:.3g}% is allowed",
                      worst, element(actual, worst), element(expected, worst), 100 * relative,
                      100 * allowed)};
}

}  // namespace parapipe
