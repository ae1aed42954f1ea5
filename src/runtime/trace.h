#pragma once

#include <string>
#include <vector>

#include "runtime/pipeline.h"

namespace parapipe {

/// Chrome's trace format: a track for each unit, and one complete event for each run, on the track
/// of its first unit. A team's other units show it too, and arrows join a frame's tasks. Frames and
/// times count from the earliest run.
std::string trace_text(const std::vector<TaskRun>& runs, const Plan& plan, const PlanScope& scope);

}  // namespace parapipe
