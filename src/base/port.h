// What a model expects of a frame.
#pragma once

#include <parapipe/tensor.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace parapipe {

struct Axis {
  /// Negative if any size will do.
  int64_t size = -1;
  std::string symbol;
};

/// One input of a model.
struct Port {
  std::string name;
  DType type;
  /// Nothing if even the rank is open.
  std::optional<std::vector<Axis>> axes;
  /// Whether the sizes were fixed by the user or the plan rather than by the model.
  bool fixed_by_plan = false;

  bool accepts(const Shape& shape) const;
  /// With -1 for each that is open.
  Shape sizes() const;
  /// "<batch>x3x224x224".
  std::string axes_text() const;
};

std::vector<std::string> names_of(const std::vector<Port>& ports);

/// Throws InputError, saying what to change, unless the frame has exactly these inputs.
void check_frame(const Frame& frame, const std::vector<Port>& ports);

/// Seeded values: normal for floats, 0 or 1 for integers, which may be indices. An open axis takes
/// its size from `shapes`, or else a usual one.
Frame random_frame(const std::vector<Port>& ports, const std::map<std::string, Shape>& shapes,
                   unsigned seed);

}  // namespace parapipe
