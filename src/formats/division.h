// How an operator's result divides along an axis, and a lane's choice to divide it so.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace parapipe {

/// Positions along one axis, up to but not including `to`.
struct Span {
  int64_t from = 0;
  int64_t to = 0;

  int64_t length() const { return to - from; }
  auto operator<=>(const Span&) const = default;
};

inline double fraction(Span span, int64_t size) {
  return static_cast<double>(span.length()) / static_cast<double>(size);
}

/// Which of one input a part reads. Each step of the result takes `stride` positions of the input's
/// axis, and the part takes a halo of `before` and `after` around them.
struct Reach {
  int axis = 0;
  int64_t size = 0;
  int64_t stride = 1;
  int64_t before = 0;
  int64_t after = 0;

  /// For the part that makes `made`, of a result that divides in steps of `step`.
  Span of(Span made, int64_t step) const;
  bool operator==(const Reach&) const = default;
};

/// One way to divide an operator.
struct Division {
  /// "rows", "channels", "heads" or "batch"; empty where the axis means nothing to the operator.
  std::string by;
  int axis = 0;
  int64_t size = 0;
  /// Parts begin at multiples of this.
  int64_t step = 1;
  /// What every part reads whole, such as the weights of a convolution divided by rows.
  double shared_bytes = 0;
  /// By the operator that feeds it. A part reads all of any other.
  std::map<int, Reach> reads;
};

struct Divisibility {
  std::vector<Division> ways;
  /// Its result follows from fixed sizes alone, so in a lane with splits it waits for nothing.
  bool is_constant = false;

  /// Null if it does not divide along this axis.
  const Division* along(int axis) const;
};

struct Part {
  std::string name;
  Span span;

  bool operator==(const Part&) const = default;
};

/// Where parts overlap, each computes the overlap, and so spares its readers a wait for the other.
struct Split {
  int op = 0;
  int axis = 0;
  std::vector<Part> parts;

  bool operator==(const Split&) const = default;
};

/// Positions of a split result, and the part from which they are taken.
struct Share {
  int part;
  Span span;
};

/// Where a reader gets `needed`, in order: from the part numbered `own` as far as that has it, and
/// otherwise from the first that does. The parts must cover it.
std::vector<Share> shares_of(const Split& split, Span needed, int own);

}  // namespace parapipe
