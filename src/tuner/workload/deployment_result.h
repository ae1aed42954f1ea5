// What `plan` and `tune` found for a workload. src/report renders it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "planner/joint/joint_search.h"
#include "runtime/measure_streams.h"

namespace parapipe {

struct DeploymentResult {
  JointProblem problem;
  Limits limits;
  JointResult found;
  /// Only `tune` has this.
  std::optional<DeploymentMeasurement> measured;
  std::vector<std::string> notes;
  /// The flags without which its plans do not run.
  std::vector<std::string> flags;
};

}  // namespace parapipe
