#include "base/compare.h"

#include <cmath>

#include "base/base.h"
#include "base/dtype.h"

namespace parapipe {

namespace {

double largest_magnitude(const Tensor& tensor) {
  double largest = 0;
  for (size_t i = 0; i < tensor.size(); ++i) {
    const double value = element(tensor, i);
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  return largest;
}

double error_at(const Tensor& actual, const Tensor& expected, size_t index) {
  const double got = element(actual, index);
  const double wanted = element(expected, index);
  if (got == wanted || (std::isnan(got) && std::isnan(wanted))) return 0;
  return std::isfinite(got - wanted) ? std::abs(got - wanted) : kInfinity;
}

}  // namespace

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
  double worst_error = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    const double error = error_at(actual, expected, i);
    if (error > worst_error) {
      worst_error = error;
      worst = i;
    }
  }
  if (worst_error == 0) return {};

  const double relative = worst_error / largest_magnitude(expected);
  const double allowed = tolerance.value_or(default_tolerance(type));
  if (relative <= allowed) return {relative, ""};
  return {relative,
          fmt::format("element {} is {:g}, not {:g}: off by {:.3g}% of the largest element, and "
                      "{:.3g}% is allowed",
                      worst, element(actual, worst), element(expected, worst), 100 * relative,
                      100 * allowed)};
}

Difference compare_by_agreement(const Tensor& actual, const Tensor& expected,
                                std::optional<double> tolerance) {
  Difference strict = compare(actual, expected, tolerance);
  const DType type = expected.type();
  const bool are_alike = actual.type() == type && actual.shape() == expected.shape();
  if (strict.problem.empty() || !are_alike || !is_arithmetic(type)) return strict;

  const double largest = largest_magnitude(expected);
  const double rounding =
      is_floating(type) ? tolerance.value_or(default_tolerance(type)) * largest : 0;
  size_t flips = 0;
  double worst_rounding = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    const double error = error_at(actual, expected, i);
    if (error == kInfinity) return strict;  // no tie turns a number into NaN
    if (error > rounding) {
      ++flips;
    } else {
      worst_rounding = std::max(worst_rounding, error);
    }
  }

  const double flipped = static_cast<double>(flips) / static_cast<double>(expected.size());
  const double allowed = tolerance.value_or(default_tolerance(DType::kFloat32));
  if (flipped <= allowed) return {worst_rounding > 0 ? worst_rounding / largest : 0, "", flipped};

  strict.flipped = flipped;
  strict.problem += fmt::format(
      "; {} of its {} elements differ ({:.3g}%), and --tolerance lets {:.3g}% flip at ties", flips,
      expected.size(), 100 * flipped, 100 * allowed);
  return strict;
}

bool has_a_number(const Tensor& tensor) {
  if (!is_floating(tensor.type())) return tensor.size() > 0;
  for (size_t i = 0; i < tensor.size(); ++i) {
    if (std::isfinite(element(tensor, i))) return true;
  }
  return false;
}

}  // namespace parapipe
