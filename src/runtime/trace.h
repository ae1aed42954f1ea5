// Writes the timeline of a run as a trace that Perfetto or chrome://tracing can show.
#pragma once

#include <string>
#include <vector>

#include "formats/plan.h"
#include "runtime/outcome.h"

namespace parapipe {

struct TracedStream {
  /// It is empty for a plan that has run by itself. Otherwise it comes before each task's name.
  std::string name;
  const std::vector<TaskRun>& runs;
  const Plan& plan;
  const PlanScope& scope;
};

/// Returns the task runs in Chrome's JSON trace format. Each unit has a track, which all streams
/// share. Each run is one complete event on the track of its processor's first unit, and also
/// appears on the tracks of a team's other units. Arrows join the tasks of a frame that depend on
/// each other. Frame numbers and times count from the earliest run.
std::string trace_text(const std::vector<TracedStream>& streams);

}  // namespace parapipe
