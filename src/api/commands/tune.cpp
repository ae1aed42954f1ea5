// The commands that tune a model on this machine, tune and demo, and tune() of <parapipe/tune.h>.
#include "tuner/tune.h"

#include <fmt/ranges.h>
#include <parapipe/tune.h>

#include "api/commands/arguments.h"
#include "api/commands/earlier_files.h"
#include "api/commands/workloads.h"
#include "formats/workload.h"
#include "frames/sample_frames.h"
#include "onnx/builtin.h"
#include "report/folder.h"
#include "report/front.h"
#include "runtime/default_plan.h"
#include "runtime/measure.h"

namespace parapipe {
namespace {

constexpr double kDemoSeconds = 25;
constexpr int kDemoFrames = 50;
constexpr int kDistinctDemoFrames = 4;

TuneResult tune_into_folder(const Path& model, const Path& folder, const Arguments& arguments,
                            bool is_cache = false) {
  const Tuning tuning{.platform = arguments.platform,
                      .input = arguments.input,
                      .tolerance = arguments.tolerance,
                      .search = search_options_from(arguments, kTuneSeconds)};
  require_writable_folder(folder);

  TuneResult result = tune(load_sized_model(model, arguments), tuning);

  // Plans that were not measured have not been checked either, so nothing may find them unasked.
  if (is_cache && !result.front.empty() && !result.front.front().measured) throw Interrupted();
  write_folder(result, folder, /*with_costs=*/true);
  if (is_cache && !result.front.empty()) write_verdict(result, folder);
  warn_of_stale_plans(result, folder, arguments.warn);
  return result;
}

Measurement run_demo_frames(const Path& model, const Path& plan, const Platform& platform) {
  const BoundPlan bound = bind_plan(model, plan, platform);
  const std::unique_ptr<Pipeline> pipeline = start(bound, platform);
  const std::vector<Frame> frames = sample_frames(bound.model, {}, {}, 0, kDistinctDemoFrames);
  return summarise({measure_trial(*pipeline, frames, {.frames = kDemoFrames})});
}

std::vector<std::string> flags_for(const GivenFrames& input) {
  if (input.path.empty()) return {};
  std::vector<std::string> flags = {"--input", input.path};
  const auto& [mean, deviation] = input.pixels;
  if (!mean.empty()) flags.insert(flags.end(), {"--mean", fmt::to_string(fmt::join(mean, ","))});
  if (!deviation.empty())
    flags.insert(flags.end(), {"--std", fmt::to_string(fmt::join(deviation, ","))});
  return flags;
}

Arguments arguments_from(const TuneOptions& options) {
  return {.platform = {options.soc, options.ort_library},
          .input = {options.input},
          .shapes = options.shapes,
          .time_limit_s = options.time_limit_s,
          .min_fps = options.min_fps,
          .max_latency_ms = options.max_latency_ms,
          .max_power_w = options.max_power_w,
          .progress = Progress(options.progress)};
}

}  // namespace

commands::Report commands::tune(const Path& model, const Path& folder, const Options& options) {
  const Arguments& arguments = options.values();
  if (is_meant_for_streams(model)) {
    if (folder.empty())
      refuse("{}: a workload needs -o, the folder for its deployment", model.string());
    return tune_streams(model, folder, arguments);
  }
  refuse_flags_of_workloads(arguments);

  const Devices& devices = arguments.platform.devices;
  const Path& frames = arguments.input.path;
  const TuneSetting setting{
      .folder = folder.empty() ? cache_folder_for_plans(model, devices) : folder,
      .is_in_cache = folder.empty(),
      .has_devices = !devices.empty(),
      .input_flags = flags_for(arguments.input),
      .has_many_frames = !frames.empty() && is_directory(frames)};
  if (setting.folder.empty())
    refuse("there is no cache for the plans; give -o, or set HOME or PARAPIPE_CACHE_DIR");

  const TuneResult result = tune_into_folder(model, setting.folder, arguments, setting.is_in_cache);
  return to_report(render_tune(result, setting), arguments, failure_of(result));
}

commands::Report commands::demo(const Options& options) {
  const Arguments& arguments = options.values();
  const Tuning tuning{.platform = arguments.platform,
                      .search = search_options_from(arguments, kDemoSeconds)};
  const ScratchFolder scratch;
  const Path folder = arguments.output.empty() ? scratch.path() : arguments.output;

  const Path model_file = folder / "googlenet.onnx";
  write_file(model_file, googlenet_file());
  Model model = load_model(model_file);
  model.name = model_file.filename();

  const TuneResult result = parapipe::tune(model, tuning);
  if (result.front.empty()) throw RunError(failure_of(result));
  write_folder(result, folder, /*with_costs=*/true);

  arguments.progress("running {} frames through latency.json", kDemoFrames);
  const Measurement measured =
      run_demo_frames(model_file, folder / "latency.json", arguments.platform);
  return to_report(render_demo(result, arguments.output, measured), arguments);
}

std::vector<TunedPlan> tune(const Path& model, const Path& folder, const TuneOptions& options) {
  const TuneResult result = tune_into_folder(model, folder, arguments_from(options));
  if (result.front.empty()) throw RunError(failure_of(result));

  std::vector<TunedPlan> plans;
  for (const ScoredPlan& scored : result.front) {
    const Prediction figures = scored.figures();
    const Path file = folder / plan_file_name(isize(plans));
    plans.push_back({file, scored.name, figures.latency_ms, figures.fps});
  }
  return plans;
}

}  // namespace parapipe
