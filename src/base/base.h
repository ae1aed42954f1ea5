// Helpers that nearly every file needs: throwing the project's errors, and working with `int`
// indices into vectors.
#pragma once

#include <fmt/format.h>
#include <parapipe/error.h>

#include <algorithm>
#include <iterator>
#include <limits>
#include <numeric>
#include <stdexcept>
#include <string>
#include <vector>

namespace parapipe {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Stands for "no such element" wherever an index is expected.
inline constexpr int kNone = -1;

/// Throws InputError with a formatted message. Use it when the user made a mistake, such as giving
/// a damaged file or an unknown name.
template <typename... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) {
  throw InputError(fmt::format(format, std::forward<Args>(args)...));
}

/// Throws RunError with a formatted message. Use it when the input was valid but the work failed.
template <typename... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw RunError(fmt::format(format, std::forward<Args>(args)...));
}

/// Throws std::logic_error unless `holds` is true. Use it for conditions that only a bug in
/// parapipe can break. Unlike assert(), it is active in every build.
inline void ensure(bool holds, const char* invariant) {
  if (!holds) throw std::logic_error(std::string("internal error, expected: ") + invariant);
}

/// Returns the size of a range as an `int`, the type that the project uses for indices.
template <typename Range>
constexpr int isize(const Range& range) {
  return static_cast<int>(std::size(range));
}

template <typename Range, typename Value>
bool contains(const Range& range, const Value& value) {
  return std::find(std::begin(range), std::end(range), value) != std::end(range);
}

/// Returns the position of the first `value` in `range`, or kNone if it is not there.
template <typename Range, typename Value>
int index_of(const Range& range, const Value& value) {
  const auto found = std::find(std::begin(range), std::end(range), value);
  return found == std::end(range) ? kNone : static_cast<int>(found - std::begin(range));
}

/// Returns the position of `value` in `values`, after appending it if it was not there.
template <typename Value>
int intern(std::vector<Value>& values, const Value& value) {
  if (const int known = index_of(values, value); known != kNone) return known;
  values.push_back(value);
  return isize(values) - 1;
}

/// Returns the list 0, 1, ..., count - 1.
inline std::vector<int> indices(int count) {
  std::vector<int> all(count);
  std::iota(all.begin(), all.end(), 0);
  return all;
}

}  // namespace parapipe
