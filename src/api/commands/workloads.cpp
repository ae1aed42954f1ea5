// The commands for several streams: plan and tune on a workload, and bench on a deployment.
#include "api/commands/workloads.h"

#include "api/commands/earlier_files.h"
#include "api/commands/running.h"
#include "frames/sample_frames.h"
#include "report/deployment.h"
#include "report/folder.h"
#include "runtime/trace.h"
#include "tuner/workload/tune_workload.h"

namespace parapipe {
namespace {

constexpr const char* kGiveArrays = "give each stream arrays as its 'input'";

/// A flag that makes no sense for several streams, and what to do in its place.
struct MisplacedFlag {
  bool is_given;
  const char* name;
  const char* advice;
};

void refuse_misplaced(std::initializer_list<MisplacedFlag> flags) {
  for (const auto& [is_given, name, advice] : flags) {
    if (is_given) refuse("{} is for a single model; {}", name, advice);
  }
}

void require_no_stream_file_at(const Path& output, const Path& listing, const Workload& streams) {
  require_distinct(output, listing);
  for (const StreamSpec& stream : streams) {
    for (const Path& read : {stream.model, stream.costs, stream.plan, stream.input})
      require_distinct(output, read);
  }
}

WorkloadRequest request_for(const Path& workload, StreamSource source, const Path& folder,
                            const Arguments& arguments) {
  const WorkloadRequest request{workload, read_workload(workload, source), arguments.headroom};
  constexpr const char* kAnyShape = "each stream of a workload may get any shape of plan";
  refuse_misplaced({{arguments.min_fps.has_value(), "--min-fps", "give each stream its 'fps'"},
                    {arguments.max_latency_ms.has_value(), "--max-latency",
                     "give each stream its 'deadline_ms'"},
                    {!arguments.input.empty(), "--input", "give each stream its 'input'"},
                    {!arguments.shapes.empty(), "--shape", "give each stream its 'shapes'"},
                    {!arguments.input.pixels.is_unscaled(), "--mean or --std", kGiveArrays},
                    {arguments.mode != "auto", "--mode", kAnyShape},
                    {arguments.mapper != "auto", "--mapper", kAnyShape}});
  require_writable_folder(folder);
  require_no_stream_file_at(deployment_in(folder), workload, request.streams);
  return request;
}

commands::Report write_and_report(const DeploymentResult& result, const Path& folder,
                                  const Arguments& arguments) {
  const Progress& warn = arguments.warn;
  EarlierFiles earlier((folder / stream_plan_file_name(0)).parent_path(), ".json");
  const std::vector<Path> written =
      write_folder(result, folder, /*with_costs=*/result.measured.has_value());
  for (const Path& file : written) earlier.replace(file);
  for (const StreamSpec& stream : result.problem.streams) earlier.replace(stream.costs);

  if (!written.empty()) {
    earlier.report(warn);
  } else if (exists(deployment_in(folder))) {
    warn("warning: nothing was written, so the deployment in {} is stale", folder.string());
  }
  return to_report(render_deployment(result, folder), arguments, failure_of(result));
}

void write_streams_trace(const Path& file, const Workload& streams,
                         const std::vector<BoundPlan>& plans, const DeploymentMeasurement& measured,
                         const Progress& warn) {
  std::vector<TracedStream> traced;
  traced.reserve(streams.size());
  for (int s = 0; s < isize(streams); ++s) {
    traced.push_back({streams[s].name, measured.runs[s], plans[s].plan, plans[s].scope});
  }
  write_file(file, trace_text(traced));
  if (!measured.has_all_runs) warn("the trace holds only the first {} tasks", kMostTracedRuns);
}

}  // namespace

void refuse_flags_of_workloads(const Arguments& arguments) {
  if (arguments.headroom)
    refuse("--headroom is for a workload; for one model, lower --max-latency");
}

commands::Report plan_streams(const Path& workload, const Path& folder,
                              const Arguments& arguments) {
  const SearchOptions search = search_options_from(arguments, kPlanSeconds);
  const WorkloadRequest request = request_for(workload, StreamSource::kCosts, folder, arguments);
  const Platform& platform = arguments.platform;
  return write_and_report(
      plan_workload(request, search, platform.selection.excluded, platform.backends().names()),
      folder, arguments);
}

commands::Report tune_streams(const Path& workload, const Path& folder,
                              const Arguments& arguments) {
  const Tuning tuning{.platform = arguments.platform,
                      .tolerance = arguments.tolerance,
                      .search = search_options_from(arguments, kTuneSeconds)};
  const WorkloadRequest request = request_for(workload, StreamSource::kModel, folder, arguments);
  return write_and_report(tune_workload(request, tuning), folder, arguments);
}

commands::Report commands::bench_deployment(const Path& deployment, const Options& options) {
  const Arguments& arguments = options.values();
  const Platform& platform = arguments.platform;
  std::error_code absent;
  if (is_regular_file(deployment, absent) && !is_meant_for_streams(deployment)) {
    refuse("--plan is required, unless the file is a deployment (see --help)");
  }

  Workload streams = read_deployment(deployment);
  refuse_misplaced(
      {{arguments.rate.has_value(), "--rate", "each stream comes at its own 'fps'"},
       {arguments.frames.has_value(), "--frames", "give --seconds"},
       {!arguments.input.empty(), "--input", "give each stream its 'input'"},
       {!arguments.input.pixels.is_unscaled(), "--mean or --std", kGiveArrays},
       {!arguments.record.empty(), "--record", "run each stream's plan by itself to record it"},
       {arguments.set_clocks, "--set-clocks", "a deployment runs at the highest clocks"}});
  for (StreamSpec& stream : streams) stream.drops |= arguments.drop;
  if (!arguments.trace.empty()) {
    require_writable_file(arguments.trace);
    require_distinct(arguments.trace, deployment_in(deployment));
    require_no_stream_file_at(arguments.trace, deployment, streams);
  }

  const std::vector<BoundPlan> plans = bind_streams(streams, platform);
  std::vector<std::vector<Frame>> frames;
  for (int s = 0; s < isize(streams); ++s) {
    require_no_input_at(arguments.trace, plans[s].model, arguments);
    frames.push_back(naming_the_stream(streams[s], [&] {
      return sample_frames(plans[s].model, {streams[s].input}, plans[s].origin.profiled_shapes,
                           kMostFramesInMemory, kDistinctBenchFrames);
    }));
  }
  const std::unique_ptr<EnergyMeter> meter = platform.open_meter();
  const Pipelines pipelines = start_streams(streams, plans, platform);
  warm_up(streams, pipelines, frames);

  const StreamsTrial trial{.ms = 1000 * arguments.seconds.value_or(kBenchSeconds),
                           .most_runs = arguments.trace.empty() ? 0 : kMostTracedRuns};
  DeploymentMeasurement measured;
  const auto measure = [&] {
    measured = measure_streams(streams, plans, pipelines, frames, trial);
  };
  std::optional<double> power_w;
  if (meter) {
    power_w = meter->mean_watts(measure);
  } else {
    measure();
  }

  if (!arguments.trace.empty())
    write_streams_trace(arguments.trace, streams, plans, measured, arguments.warn);
  return to_report(render_deployment_bench(streams, measured, power_w), arguments);
}

}  // namespace parapipe
