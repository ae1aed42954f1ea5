// Describes a model's inputs, checks a frame against them, and makes random frames that fit them.
#pragma once

#include <parapipe/runner.h>
#include <parapipe/tensor.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace parapipe {

/// One axis of an input's shape. An axis is called open if the model does not fix its size.
struct Axis {
  /// The size, or a negative number if the axis is open.
  int64_t size = -1;
  /// The model's name for an open size, such as "batch". It may be empty.
  std::string symbol;
};

/// One input or output of a model.
struct Port {
  std::string name;
  DType type;
  /// Holds nothing if the model does not even state the number of axes.
  std::optional<std::vector<Axis>> axes;
  /// Whether the sizes were fixed by the user or the plan rather than by the model.
  bool fixed_by_plan = false;

  bool accepts(const Shape& shape) const;
  /// Returns the size of each axis, with -1 for an open one.
  Shape sizes() const;
  /// Formats the axes for messages, as in "<batch>x3x224x224".
  std::string axes_text() const;
};

std::vector<std::string> names_of(const std::vector<Port>& ports);

/// The ports as the public API describes them.
std::vector<TensorInfo> tensor_infos(const std::vector<Port>& ports);

/// Throws InputError unless the frame has all of the `required` inputs, and otherwise only
/// `optional` ones, with the right types and shapes. The message tells the user what to change.
void check_frame(const Frame& frame, const std::vector<Port>& required,
                 const std::vector<Port>& optional = {});

/// Returns the names of those of the ports that the frame has, in the order of the ports.
std::vector<std::string> names_fed(const Frame& frame, const std::vector<Port>& ports);

/// Returns a frame of random values that depend only on `seed`. Floats are normally distributed and
/// uint8 covers its whole range. Other integers are 0 or 1, because they may be used as indices. An
/// open axis takes its size from `shapes`, or else gets a typical size.
Frame random_frame(const std::vector<Port>& ports, const std::map<std::string, Shape>& shapes,
                   unsigned seed);

}  // namespace parapipe
