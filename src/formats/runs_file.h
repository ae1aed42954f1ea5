// Reads and writes runs files, in which each line is a plan with what was measured of it.
// docs/formats.md describes them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "formats/plan_file.h"

namespace parapipe {

/// What was measured of a plan, or predicted for it, while frames were always waiting.
struct RunFigures {
  double fps = 0;
  std::optional<double> latency_ms;
  /// The whole board's.
  std::optional<double> watts;
  /// The mean time of each task, lane after lane. It is empty if that is not known.
  std::vector<double> task_ms;
};

struct MeasuredRun {
  Plan plan;
  RunFigures measured;
  /// Its line in the file, counted from 1.
  int line = 0;
  /// How many usual runs it counts for in a fit. It is under 1 if it was measured briefly.
  double trust = 1;
};

/// Throws InputError, with the line's number, unless every line is a run of this table's model on
/// its processors. There is at least one run.
std::vector<MeasuredRun> read_runs(const Path& file, const CostTable& table);

/// Throws InputError if appending a run is bound to fail, or would spoil a file of another kind.
void require_runs_file(const Path& file);

/// Appends the plan as it stands in its file, with these clocks and figures in place of its own.
void append_run(const Path& file, const JsonValue& plan, const Clocks& clocks,
                const RunFigures& measured);

}  // namespace parapipe
