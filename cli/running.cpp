// The commands that execute a plan: run, bench and verify.
#include <set>

#include "api/frames.h"
#include "api/verify.h"
#include "commands.h"
#include "machine/thermal.h"
#include "model/frame_files.h"
#include "report/table.h"
#include "runtime/measure.h"
#include "runtime/stream.h"
#include "runtime/trace.h"
#include "support/text.h"
#include "tensor/dtype.h"
#include "tensor/npy.h"

namespace parapipe::cli {
namespace {

/// Frames that bench and verify hold in memory.
constexpr int kMostFrames = 64;

void require_safe_output(const Path& output, const Arguments& arguments) {
  if (output.empty()) return;
  require_writable_file(output);
  for (const std::string& read : {arguments.subject, arguments.plan, arguments.input})
    require_distinct(output, read);
}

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

void write_trace(const Arguments& arguments, const Pipeline& pipeline,
                 const std::vector<TaskRun>& runs) {
  if (!arguments.trace.empty())
    write_file(arguments.trace, trace_text(runs, pipeline.plan(), pipeline.workload()));
}

/// Each unit's share of the time, as a table and as JSON.
std::pair<Table, Json> unit_shares(const Workload& workload, const std::vector<Turn>& turns) {
  Table table = {{"unit", "computing", "handing over", "waiting"}};
  Json units = Json::array();
  for (int unit = 0; unit < workload.unit_count(); ++unit) {
    UnitTime total;
    double elapsed_ms = 0;
    for (const Turn& turn : turns) {
      total.computing_ms += turn.units[unit].computing_ms;
      total.handing_over_ms += turn.units[unit].handing_over_ms;
      elapsed_ms += turn.elapsed_ms;
    }
    const double computing = total.computing_ms / elapsed_ms;
    const double handing_over = total.handing_over_ms / elapsed_ms;
    const double waiting = std::max(0.0, 1 - computing - handing_over);
    const auto percent = [](double share) { return fmt::format("{:.1f}%", 100 * share); };
    table.push_back(
        {workload.unit_names[unit], percent(computing), percent(handing_over), percent(waiting)});
    units.push_back({{"name", workload.unit_names[unit]},
                     {"computing", rounded(computing, 4)},
                     {"handing_over", rounded(handing_over, 4)},
                     {"waiting", rounded(waiting, 4)}});
  }
  return {table, units};
}

}  // namespace

int run_command(const Arguments& arguments) {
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
  write_trace(arguments, *pipeline, runs);

  const int failed = isize(document["failed"]);
  document["elapsed_ms"] = rounded(elapsed_ms, 5);
  text += fmt::format("{} in {} ms", counted(isize(targets), "frame"), figure(elapsed_ms));
  if (failed > 0) text += fmt::format(", of which {} failed", failed);
  if (failed < isize(targets) && !arguments.output.empty())
    text += ", written to " + arguments.output;
  print_result(arguments, document, text + "\n");
  return failed > 0 ? kFailed : kDone;
}

int bench_command(const Arguments& arguments) {
  constexpr int kTurns = 5;
  constexpr double kWarmUpMs = 200;
  constexpr size_t kMostTracedRuns = 200'000;
  require_safe_output(arguments.trace, arguments);
  const BoundPlan bound = bind_plan(arguments.subject, arguments.plan, arguments.platform);
  const std::vector<Frame> frames =
      sample_frames(bound.model, arguments.input, bound.origin.profiled_shapes, kMostFrames, 4);
  const std::unique_ptr<Pipeline> pipeline = start(bound, arguments.platform);
  measure_turn(*pipeline, frames, {1, kWarmUpMs});

  // One turn if frames are counted or traced, so that they follow each other without a gap.
  const bool traced = !arguments.trace.empty();
  const int turn_count = arguments.frames || traced ? 1 : kTurns;
  const TurnLength length = arguments.frames ? TurnLength{*arguments.frames, 0}
                                             : TurnLength{1, 1000 * arguments.seconds / turn_count};
  std::vector<TaskRun> runs;
  std::vector<Turn> turns;
  turns.reserve(turn_count);
  for (int i = 0; i < turn_count; ++i)
    turns.push_back(measure_turn(*pipeline, frames, length, traced ? &runs : nullptr));
  if (runs.size() > kMostTracedRuns) {
    std::erase_if(runs, [last = runs[kMostTracedRuns].frame](const TaskRun& run) {
      return run.frame > last;
    });
    print_message(fmt::format("the trace holds only the first {} tasks", runs.size()));
  }
  write_trace(arguments, *pipeline, runs);
  if (const auto hot = find_hot_zone("/")) {
    print_message(
        fmt::format("{} is at {:.0f} C, so the chip may have throttled", hot->name, hot->celsius));
  }

  const Measurement measured = summarise(turns);
  const auto [table, units] = unit_shares(bound.workload, turns);
  Json document = measurement_json(measured);
  if (turn_count == 1) document.erase("spread");
  document["units"] = units;
  print_result(
      arguments, document,
      fmt::format(
          "{}, measured over {}\nlatency     p50 {} ms, p99 {} ms\nframe rate  {} frames/s{}\n\n{}",
          describe(bound.plan, bound.workload), counted(measured.frames, "frame"),
          figure(measured.p50_ms), figure(measured.p99_ms), figure(measured.fps),
          turn_count == 1 ? "" : fmt::format(", spread {:.1f}%", 100 * measured.spread),
          to_text(table)));
  return kDone;
}

int verify_command(const Arguments& arguments) {
  const BoundPlan bound = bind_plan(arguments.subject, arguments.plan, arguments.platform);
  const auto open_engine = [&](const Model& model) {
    return arguments.platform.open_engine(model);
  };
  const std::unique_ptr<Engine> engine = open_engine(bound.model);
  Pipeline pipeline(bound.model, *engine, bound.workload, bound.plan);
  const std::vector<Frame> frames =
      sample_frames(bound.model, arguments.input, bound.origin.profiled_shapes, kMostFrames,
                    std::min(kMostFrames, 2 * pipeline.capacity() + 1));
  Verdict verdict = Reference(bound.model, *engine, frames, arguments.tolerance).check(pipeline);
  pipeline.close();
  if (!verdict.tensor.empty()) {
    const Verdict first = find_first_difference(bound.model, open_engine, bound.workload,
                                                bound.plan.lanes[verdict.lane],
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
