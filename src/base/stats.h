// Small statistics over samples, such as measured times.
#pragma once

#include <algorithm>
#include <charconv>
#include <vector>

#include "base/base.h"

namespace parapipe {

/// Returns the value below which `fraction` of the samples lie, interpolating between the two
/// nearest samples. There must be at least one sample.
inline double quantile(std::vector<double> samples, double fraction) {
  ensure(!samples.empty(), "a quantile has samples");
  std::ranges::sort(samples);
  const double position = fraction * (isize(samples) - 1);
  const int below = static_cast<int>(position);
  const int above = std::min(below + 1, isize(samples) - 1);
  return samples[below] + (position - below) * (samples[above] - samples[below]);
}

inline double median(std::vector<double> samples) { return quantile(std::move(samples), 0.5); }

inline double sum(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0);
}

/// Rounds `value` to `digits` significant decimal digits.
inline double rounded(double value, int digits) {
  const std::string text = fmt::format("{:.{}g}", value, digits);
  std::from_chars(text.data(), text.data() + text.size(), value);
  return value;
}

}  // namespace parapipe
