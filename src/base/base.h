// What nearly every file needs: raising errors, and sizes as indices.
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

/// An index that refers to nothing.
inline constexpr int kNone = -1;

/// Throws InputError: the user's mistake.
template <typename... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) {
  throw InputError(fmt::format(format, std::forward<Args>(args)...));
}

/// Throws RunError: the work failed.
template <typename... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw RunError(fmt::format(format, std::forward<Args>(args)...));
}

/// Throws std::logic_error unless `holds`: a bug of ours. Active in every build.
inline void ensure(bool holds, const char* invariant) {
  if (!holds) throw std::logic_error(std::string("internal error, expected: ") + invariant);
}

template <typename Range>
constexpr int isize(const Range& range) {
  return static_cast<int>(std::size(range));
}

template <typename Range, typename Value>
bool contains(const Range& range, const Value& value) {
  return std::find(std::begin(range), std::end(range), value) != std::end(range);
}

/// The position of `value` in `range`, or kNone.
template <typename Range, typename Value>
int index_of(const Range& range, const Value& value) {
  const auto found = std::find(std::begin(range), std::end(range), value);
  return found == std::end(range) ? kNone : static_cast<int>(found - std::begin(range));
}

/// The position of `value` in `values`, to which it is appended if new.
template <typename Value>
int intern(std::vector<Value>& values, const Value& value) {
  if (const int known = index_of(values, value); known != kNone) return known;
  values.push_back(value);
  return isize(values) - 1;
}

/// 0, 1, ... count - 1.
inline std::vector<int> indices(int count) {
  std::vector<int> all(count);
  std::iota(all.begin(), all.end(), 0);
  return all;
}

}  // namespace parapipe
