// All that profiling and the benchmark work with: the model's compiler, the machine, the frames to
// measure with, and the plans that are loaded.
#pragma once

#include <optional>
#include <vector>

#include "base/progress.h"
#include "platform/machine.h"
#include "tuner/conditions.h"
#include "tuner/loaded_plans.h"

namespace parapipe {

/// A view of objects that must outlive it.
struct Workbench {
  Compiler& compiler;
  const Machine& machine;

  /// Profiling uses only the first.
  const std::vector<Frame>& frames;

  LoadedPlans& plans;
  const MachineWatch& watch;
  const Progress& progress;
};

}  // namespace parapipe
