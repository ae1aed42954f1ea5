// The verify command.
#include "runtime/verify.h"

#include "api/commands/running.h"
#include "frames/sample_frames.h"
#include "report/runs.h"

namespace parapipe {
namespace {

struct CheckedFrames {
  std::vector<Frame> frames;
  Verdict verdict;

  /// The end of the message, if an accelerator may be the cause.
  std::string advice;
};

/// Streams frames through the plan, and compares the outputs with those of the uncut model.
CheckedFrames compare_with_uncut_model(const BoundPlan& bound, const Arguments& arguments) {
  Compiler compiler = arguments.platform.compiler_for(bound.model);
  Pipeline pipeline(compiler, bound.scope, bound.plan);

  // With this many different frames every buffer is used again, so a mix-up of frames would show.
  const int random_count = std::min(kMostFramesInMemory, 2 * pipeline.capacity() + 1);
  std::vector<Frame> frames =
      sample_frames(bound.model, arguments.input, bound.origin.profiled_shapes, kMostFramesInMemory,
                    random_count);

  const Reference reference(compiler, frames, arguments.tolerance);
  CheckedFrames checked{std::move(frames), reference.check(pipeline)};
  if (!checked.verdict.tensor.empty()) {
    checked.advice = reference.what_would_allow(pipeline, /*mentions_precision=*/false);
  }
  return checked;
}

/// A wrong output is usually far from its cause. This runs the frame that failed again, to name the
/// first tensor between tasks that differs.
Verdict with_first_difference(const CheckedFrames& checked, const BoundPlan& bound,
                              const Arguments& arguments) {
  Verdict verdict = checked.verdict;
  if (verdict.tensor.empty()) return verdict;

  Compiler compiler = arguments.platform.compiler_for(bound.model);
  const Verdict first = find_first_difference(compiler, bound.scope, bound.plan.lanes[verdict.lane],
                                              checked.frames[verdict.frame], arguments.tolerance);
  if (!first.tensor.empty()) {
    verdict.tensor = first.tensor;
    verdict.problem = first.problem;
  }
  verdict.problem += checked.advice;
  return verdict;
}

}  // namespace

commands::Report commands::verify(const Path& model, const Path& plan_file,
                                  const Options& options) {
  const Arguments& arguments = options.values();
  const BoundPlan bound = bind_plan(model, plan_file, arguments.platform);

  const CheckedFrames checked = compare_with_uncut_model(bound, arguments);
  const Verdict verdict = with_first_difference(checked, bound, arguments);
  return to_report(render_verdict(verdict), arguments, failure_of(verdict));
}

}  // namespace parapipe
