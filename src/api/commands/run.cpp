// The run command, on frames from files. run_raw.cpp has it for frames from a pipe.
#include <set>

#include "api/commands/earlier_files.h"
#include "api/commands/running.h"
#include "base/npy.h"
#include "frames/frame_files.h"
#include "frames/sample_frames.h"
#include "report/runs.h"
#include "runtime/stream.h"

namespace parapipe {
namespace {

/// For each frame, the file that gets its outputs. The paths are empty without --output.
std::vector<Path> output_paths(const RunRequest& request, const std::optional<FrameFiles>& files) {
  const Path& output = request.arguments.output;
  if (output.empty()) return std::vector<Path>(files ? files->count() : 1);
  if (!files || !files->is_folder()) {
    request.require_safe_output(output);
    return {output};
  }

  require_writable_folder(output);
  require_distinct(output, request.arguments.input.path);
  std::vector<Path> paths;
  std::set<Path> taken;
  for (int i = 0; i < files->count(); ++i) {
    const Path path = output / files->path(i).filename().replace_extension(".npz");
    if (!taken.insert(path).second) {
      refuse("{}: another frame's outputs also go to {}; rename one", files->path(i).string(),
             path.string());
    }
    paths.push_back(path);
  }
  return paths;
}

std::map<std::string, TensorType> types_in(const Frame& frame) {
  std::map<std::string, TensorType> types;
  for (const auto& [name, tensor] : frame) types[name] = {tensor.type(), tensor.shape()};
  return types;
}

commands::Report run_frame_files(const RunRequest& request) {
  const Arguments& arguments = request.arguments;
  if (arguments.drop) refuse("--drop is for live frames, which --raw reads");
  if (arguments.output == "-")
    refuse("--output - is for raw frames; name an .npz file or a folder");

  TraceRecorder trace(request);
  const BoundPlan bound = request.bind();
  std::optional<FrameFiles> files;
  if (!arguments.input.path.empty())
    files.emplace(arguments.input.path, bound.model, arguments.input.pixels);
  const std::vector<Path> targets = output_paths(request, files);

  const std::unique_ptr<Pipeline> pipeline = start(bound, arguments.platform);
  const std::unique_ptr<ClockHold> hold = request.see_to_clocks(bound);
  if (!files) arguments.warn("no --input, so the frame is seeded random values");

  int frames_read = 0;
  Stream stream(*pipeline, [&]() -> std::optional<Frame> {
    if (frames_read == isize(targets)) return std::nullopt;
    const int index = frames_read++;
    if (files) return files->read(index);
    return sample_frames(bound.model, {}, bound.origin.profiled_shapes, 1, 1).front();
  });

  FileRunResult result{.frames = isize(targets)};
  EarlierFiles earlier(arguments.output, ".npz");
  int bad_files = 0;
  const double start_ms = now_ms();
  for (int index = 0; index < isize(targets); ++index) {
    Outcome outcome;
    try {
      outcome = stream.next().value();
    } catch (const InputError& error) {
      if (!files || !files->is_folder()) {
        earlier.report(arguments.warn);
        throw;
      }
      arguments.warn("{}", error.what());
      ++bad_files;
      continue;
    }

    trace.add(outcome.runs);
    if (!outcome.error.empty()) {
      arguments.warn("{}: {}", files ? files->path(index).string() : "the frame", outcome.error);
      result.failed.push_back({static_cast<uint64_t>(index), outcome.error});
      continue;
    }

    if (!targets[index].empty()) {
      write_file(targets[index], npz_content(outcome.outputs));
      earlier.replace(targets[index]);
      result.destination = arguments.output;
    }
    if (result.outputs.empty()) result.outputs = types_in(outcome.outputs);
  }
  result.elapsed_ms = now_ms() - start_ms;
  result.stale = earlier.report(arguments.warn);

  trace.write(*pipeline);
  refuse_if_any_bad(bad_files, result.frames);
  return to_report(render_run(result), arguments, failure_of(result.failed));
}

}  // namespace

commands::Report commands::run(const Path& model, const Path& plan_file, const Options& options) {
  const RunRequest request{model, plan_file, options.values()};
  const Arguments& arguments = request.arguments;
  const bool is_raw = !arguments.raw.empty() || arguments.input.path == "-";
  const bool may_have_pixels = is_raw ? arguments.raw == "rgb24" : !arguments.input.path.empty();
  if (!may_have_pixels) require_no_scaling(arguments.input.pixels);
  if (!arguments.input.in_memory.empty()) refuse("run() reads files; give frames to a Runner");
  return is_raw ? run_raw_frames(request) : run_frame_files(request);
}

}  // namespace parapipe
