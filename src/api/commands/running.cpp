#include "api/commands/running.h"

#include <thread>

#include "base/text.h"
#include "runtime/trace.h"

namespace parapipe {
namespace {

constexpr double kClockSettlingMs = 200;

}  // namespace

BoundPlan RunRequest::bind() const {
  if (!arguments.trace.empty() && !arguments.output.empty() &&
      is_same_place(arguments.trace, arguments.output)) {
    refuse("{}: --trace and --output name the same file", arguments.trace.string());
  }

  if (!arguments.platform.cores.empty() && (arguments.set_clocks || !arguments.record.empty())) {
    refuse("--cores cannot go with {}, which is about the plan's own cores",
           arguments.set_clocks ? "--set-clocks" : "--record");
  }

  std::error_code absent;
  if (exists(plan / "latency.json", absent)) {
    refuse("{}: is a folder, not a file; give one of its plans, such as {}", plan.string(),
           (plan / "latency.json").string());
  }

  BoundPlan bound = bind_plan(model, plan, arguments.platform);
  require_no_input_at(arguments.output, bound.model, arguments);
  require_no_input_at(arguments.trace, bound.model, arguments);
  return bound;
}

std::unique_ptr<ClockHold> RunRequest::see_to_clocks(const BoundPlan& bound) const {
  std::unique_ptr<ClockHold> hold;
  if (arguments.set_clocks && bound.clock_domains.empty()) {
    arguments.warn("the plan names no clocks, so --set-clocks changes none");
  } else if (arguments.set_clocks) {
    hold = hold_clocks(bound.clock_domains, bound.plan.clocks);
  }

  // Linux applies a new limit in the background, so it may take a moment to show.
  const Deadline patience = Deadline::in_ms(hold ? kClockSettlingMs : 0);
  std::vector<std::string> mismatches;
  while (true) {
    mismatches = clock_mismatches(bound.clock_domains, bound.plan.clocks);
    if (mismatches.empty() || patience.passed()) break;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  for (const std::string& message : mismatches) arguments.warn("{}", message);
  return hold;
}

void RunRequest::require_safe_output(const Path& file) const {
  if (file.empty()) return;
  require_writable_file(file);
  for (const Path& read : {model, plan, arguments.input.path}) require_distinct(file, read);
}

void refuse_if_any_bad(int64_t bad_frames, int64_t all_frames) {
  if (bad_frames == 0) return;
  refuse("{} of {} could not be used, and any others were run", bad_frames,
         counted(all_frames, "frame"));
}

TraceRecorder::TraceRecorder(const RunRequest& request)
    : file_(request.arguments.trace), warn_(request.arguments.warn) {
  request.require_safe_output(file_);
}

void TraceRecorder::add(const std::vector<TaskRun>& runs) {
  if (file_.empty() || runs_.size() > kMostTracedRuns) return;
  runs_.insert(runs_.end(), runs.begin(), runs.end());
}

void TraceRecorder::write(const Pipeline& pipeline) {
  if (file_.empty()) return;

  if (runs_.size() > kMostTracedRuns) {
    // The trace ends with a whole frame.
    const int64_t last_frame = runs_[kMostTracedRuns].frame;
    std::erase_if(runs_, [&](const TaskRun& run) { return run.frame > last_frame; });
    warn_("the trace holds only the first {} tasks", runs_.size());
  }
  write_file(file_, trace_text({{"", runs_, pipeline.plan(), pipeline.scope()}}));
}

}  // namespace parapipe
