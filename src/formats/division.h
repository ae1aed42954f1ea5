// The types that describe splitting. A Division is a way in which an operator can be divided along
// an axis of its result, and is recorded in a cost table. A Split is a lane's decision to divide it
// into particular parts, and is recorded in a plan.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace parapipe {

/// A range of positions along one axis, from `from` up to but not including `to`.
struct Span {
  int64_t from = 0;
  int64_t to = 0;

  int64_t length() const { return to - from; }
  auto operator<=>(const Span&) const = default;
};

/// Returns the share of an axis of length `size` that the span covers.
inline double fraction(Span span, int64_t size) {
  return static_cast<double>(span.length()) / static_cast<double>(size);
}

/// Says which positions of one input a part reads.
///
/// Each step of the result corresponds to `stride` positions of the input. A part reads those, and
/// a halo of `before` and `after` more positions on either side. For example, a 3x3 convolution
/// with stride 1 and padding 1, split by rows, has stride = before = after = 1. `after` is negative
/// if the last positions of a step are never read.
struct Reach {
  /// The axis of the input, and its length.
  int axis = 0;
  int64_t size = 0;
  int64_t stride = 1;
  int64_t before = 0;
  int64_t after = 0;

  /// Returns the input positions that a part reads in order to compute the span `made` of the
  /// result. `step` is the Division's step. The returned span is never empty, and lies inside the
  /// input.
  Span of(Span made, int64_t step) const;
  bool operator==(const Reach&) const = default;
};

/// One way to divide an operator.
struct Division {
  /// What the axis means to the operator: "rows", "channels", "heads" or "batch". It is empty if
  /// the operator treats all axes alike, as an elementwise one does.
  std::string by;
  /// The axis of the result, and its length.
  int axis = 0;
  int64_t size = 0;
  /// Parts begin at multiples of this.
  int64_t step = 1;
  /// The size of the inputs that every part reads whole, such as the weights of a convolution that
  /// is divided by rows.
  double shared_bytes = 0;
  /// What a part reads of each operator that feeds this one, by that operator's index. If an
  /// operator is not listed, every part reads all of its result.
  std::map<int, Reach> reads;
};

/// All the ways in which one operator can be divided. There is at most one for each axis.
struct Divisibility {
  std::vector<Division> ways;
  /// Whether the operator's result follows from fixed sizes alone, as that of a Shape node may. In
  /// a lane with splits such an operator becomes a constant, and has no edges.
  bool is_constant = false;

  /// Returns the division along `axis`, or null if there is none.
  const Division* along(int axis) const;
};

/// The share of a split operator that computes one span of its result.
struct Part {
  std::string name;
  Span span;

  bool operator==(const Part&) const = default;
};

/// A lane's decision to compute the operator `op` in parts along `axis`.
///
/// Parts may overlap. Both then compute the common positions, which costs some time but saves their
/// readers from waiting for a halo from another processor.
struct Split {
  int op = 0;
  int axis = 0;
  std::vector<Part> parts;

  bool operator==(const Split&) const = default;
};

/// Some positions of a split result, and the index of the part from which a reader takes them.
struct Share {
  int part;
  Span span;
};

/// Returns the parts from which a reader takes the positions `needed`, in order. It prefers the
/// part with index `own`, which normally runs on the reader's own processor, and takes each other
/// position from the first part that has it. `own` may be kNone. The parts must cover `needed`.
std::vector<Share> shares_of(const Split& split, Span needed, int own);

}  // namespace parapipe
