// The commands that execute a plan: run and verify.
#include <set>

#include "base/dtype.h"
#include "base/npy.h"
#include "base/text.h"
#include "commands.h"
#include "onnx/frame_files.h"
#include "onnx/sample_frames.h"
#include "report/table.h"
#include "runtime/stream.h"
#include "runtime/trace.h"
#include "runtime/verify.h"

namespace parapipe::cli {
namespace {

/// Where each frame's outputs go; empty paths if nowhere.
std::vector<Path> output_paths(const Arguments& arguments, const std::optional<FrameFiles>& files) {
  if (arguments.output.empty()) return std::vector<Path>(files ? files->count() : 1);
  if (!files || !files->is_folder()) {
    require_safe_output(arguments.output, arguments);
    return {arguments.output};
  }
  require_writable_folder(arguments.output);
  require_distinct(arguments.output, arguments.input);
  std::vector<Path> paths;
  std::set<Path> taken;
  for (int i = 0; i < files->count(); ++i) {
    paths.push_back(arguments.output / files->path(i).filename().replace_extension(".npz"));
    if (!taken.insert(paths.back()).second) {
      refuse("{}: another frame's outputs also go to {}; rename one", files->path(i).string(),
             paths.back().string());
    }
  }
  return paths;
}

}  // namespace

void require_safe_output(const Path& output, const Arguments& arguments) {
  if (output.empty()) return;
  require_writable_file(output);
  for (const std::string& read : {arguments.subject, arguments.plan, arguments.input})
    require_distinct(output, read);
}

void write_trace(const Arguments& arguments, const Pipeline& pipeline, std::vector<TaskRun> runs) {
  if (arguments.trace.empty()) return;
  if (runs.size() > kMostTracedRuns) {
    std::erase_if(runs, [last = runs[kMostTracedRuns].frame](const TaskRun& run) {
      return run.frame > last;
    });
    print_message(fmt::format("the trace holds only the first {} tasks", runs.size()));
  }
  write_file(arguments.trace, trace_text(runs, pipeline.plan(), pipeline.scope()));
}

int run_command(const Arguments& arguments) {
  if (!arguments.raw.empty() || arguments.input == "-") return run_from_pipe(arguments);
  if (arguments.drop) refuse("--drop is for live frames, which --raw reads");
  require_safe_output(arguments.trace, arguments);
  const BoundPlan bound = bind_plan(arguments.subject, arguments.plan, arguments.platform);
  std::optional<FrameFiles> files;
  if (!arguments.input.empty()) files.emplace(arguments.input, bound.model.inputs);
  const std::vector<Path> targets = output_paths(arguments, files);
  const std::unique_ptr<Pipeline> pipeline = start(bound, arguments.platform);
  if (!files) print_message("no --input, so the frame is seeded random values");

  int fed = 0;
  Stream stream(*pipeline, [&]() -> std::optional<Frame> {
    if (fed == isize(targets)) return std::nullopt;
    const int index = fed++;
    return files ? files->read(index)
                 : random_frame(bound.model.inputs, bound.origin.profiled_shapes, 0);
  });
  Json document = {
      {"frames", targets.size()}, {"failed", Json::array()}, {"outputs", Json::array()}};
  std::string text;
  std::vector<TaskRun> runs;
  const double start_ms = now_ms();
  while (const std::optional<Outcome> outcome = stream.next()) {
    const int index = static_cast<int>(outcome->frame);
    if (!arguments.trace.empty())
      runs.insert(runs.end(), outcome->runs.begin(), outcome->runs.end());
    if (!outcome->error.empty()) {
      print_message(fmt::format("parapipe: {}: {}",
                                files ? files->path(index).string() : "the frame", outcome->error));
      document["failed"].push_back({{"frame", index}, {"error", outcome->error}});
      continue;
    }
    if (!targets[index].empty()) write_file(targets[index], npz_content(outcome->outputs));
    if (!text.empty()) continue;
    for (const auto& [name, tensor] : outcome->outputs) {
      document["outputs"].push_back(
          {{"name", name}, {"type", info(tensor.type()).name}, {"shape", tensor.shape()}});
      text += fmt::format("output {}: {} {}\n", name, info(tensor.type()).name,
                          shape_text(tensor.shape()));
    }
  }
  const double elapsed_ms = now_ms() - start_ms;
  write_trace(arguments, *pipeline, std::move(runs));

  const int failed = isize(document["failed"]);
  document["elapsed_ms"] = rounded(elapsed_ms, 5);
  text += fmt::format("{} in {} ms", counted(isize(targets), "frame"), figure(elapsed_ms));
  if (failed > 0) text += fmt::format(", of which {} failed", failed);
  if (failed < isize(targets) && !arguments.output.empty())
    text += ", written to " + arguments.output;
  print_result(arguments, document, text + "\n");
  return failed > 0 ? kFailed : kDone;
}

int verify_command(const Arguments& arguments) {
  const BoundPlan bound = bind_plan(arguments.subject, arguments.plan, arguments.platform);
  Compiler compiler = arguments.platform.compiler_for(bound.model);
  Pipeline pipeline(compiler, bound.scope, bound.plan);
  const std::vector<Frame> frames =
      sample_frames(bound.model, arguments.input, bound.origin.profiled_shapes, kMostFrames,
                    std::min(kMostFrames, 2 * pipeline.capacity() + 1));
  Verdict verdict = Reference(compiler, frames, arguments.tolerance).check(pipeline);
  pipeline.close();
  if (!verdict.tensor.empty()) {
    const Verdict first =
        find_first_difference(compiler, bound.scope, bound.plan.lanes[verdict.lane],
                              frames[verdict.frame], arguments.tolerance);
    if (!first.tensor.empty())
      std::tie(verdict.tensor, verdict.problem) = std::tie(first.tensor, first.problem);
  }

  const bool equal = verdict.problem.empty();
  Json document = {{"equal", equal},
                   {"frames", verdict.frames_checked},
                   {"relative_error", verdict.relative_error}};
  if (equal) {
    print_result(
        arguments, document,
        fmt::format(
            "{} match the uncut model; the largest error is {:.2g}% of the largest output\n",
            counted(verdict.frames_checked, "frame"), 100 * verdict.relative_error));
    return kDone;
  }
  document.update(
      {{"frame", verdict.frame}, {"tensor", verdict.tensor}, {"problem", verdict.problem}});
  print_result(arguments, document, "");
  fail("in frame {}, {}", verdict.frame, verdict.problem);
}

}  // namespace parapipe::cli
