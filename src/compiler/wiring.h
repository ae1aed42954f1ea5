// How pieces connect: where each of their inputs comes from.
#pragma once

#include <string>
#include <vector>

#include "base/base.h"

namespace parapipe {

/// A value in a lane: the task that makes it, and its name there. The task is kNone for an input of
/// the frame. The name alone would not do, because two tasks may each compute the same tensor.
struct Source {
  int task;
  std::string tensor;

  auto operator<=>(const Source&) const = default;
};

/// What one piece takes and gives, in the order of its graph's inputs and outputs.
struct PiecePorts {
  std::vector<Source> inputs;
  std::vector<std::string> outputs;
};

/// A piece reads only from tasks that the plan has it wait for, directly or through others.
struct Wiring {
  /// By task.
  std::vector<PiecePorts> pieces;

  /// One for each output of the model.
  std::vector<Source> outputs;
};

}  // namespace parapipe
