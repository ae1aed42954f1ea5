// What the commands that execute a plan share: run, bench and verify.
#pragma once

#include <vector>

#include "api/commands/arguments.h"
#include "runtime/pipeline.h"
#include "runtime/plan_clocks.h"

namespace parapipe {

/// The most frames of --input that bench and verify hold in memory.
inline constexpr int kMostFramesInMemory = 64;

/// How many different random frames bench feeds, and for how long it measures.
inline constexpr int kDistinctBenchFrames = 4;
inline constexpr double kBenchSeconds = 5;

/// Keeps the trace of an endless stream within memory, and small enough for a viewer to open.
inline constexpr size_t kMostTracedRuns = 200'000;

/// One call of a command that executes a plan.
struct RunRequest {
  Path model;
  Path plan;
  const Arguments& arguments;

  /// Throws InputError too if the output or the trace would overwrite a file that is read.
  BoundPlan bind() const;

  /// With --set-clocks, the plan's clocks are set until the result goes. In any case, it warns of
  /// each clock that is then not the plan's.
  std::unique_ptr<ClockHold> see_to_clocks(const BoundPlan& bound) const;

  /// Throws InputError if writing to `file` is bound to fail, or would overwrite the model, the
  /// plan or the input. An empty path passes.
  void require_safe_output(const Path& file) const;
};

/// Collects the runs of tasks for --trace. Without that flag it keeps and writes nothing.
class TraceRecorder {
 public:
  /// Throws InputError at once if the trace cannot be written.
  explicit TraceRecorder(const RunRequest& request);

  /// Once the trace is as long as it may be, later frames are left out.
  void add(const std::vector<TaskRun>& runs);
  /// For a function that appends runs itself. Null without --trace.
  std::vector<TaskRun>* sink() { return file_.empty() ? nullptr : &runs_; }

  void write(const Pipeline& pipeline);

 private:
  Path file_;
  Progress warn_;
  std::vector<TaskRun> runs_;
};

/// For the end of `run`, which goes on past frames that do not fit the model. Throws InputError if
/// there were any.
void refuse_if_any_bad(int64_t bad_frames, int64_t all_frames);

/// `run` on raw frames from a pipe or a file.
commands::Report run_raw_frames(const RunRequest& request);

}  // namespace parapipe
