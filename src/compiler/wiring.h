#pragma once

#include <string>
#include <vector>

#include "base/base.h"

namespace parapipe {

/// Where a tensor comes from: the piece of a task, or the frame if `task` is kNone.
struct Source {
  int task;
  std::string tensor;

  auto operator<=>(const Source&) const = default;
};

/// What one piece takes and gives.
struct PiecePorts {
  std::vector<Source> inputs;
  std::vector<std::string> outputs;
};

/// How a lane's pieces connect. A piece reads only from tasks that the plan has it wait for,
/// directly or through others.
struct Wiring {
  std::vector<PiecePorts> pieces;
  /// One for each output of the model.
  std::vector<Source> outputs;
};

}  // namespace parapipe
