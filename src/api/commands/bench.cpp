// The bench command.
#include <cmath>

#include "api/commands/running.h"
#include "formats/runs_file.h"
#include "frames/sample_frames.h"
#include "platform/cpus.h"
#include "platform/thermal.h"
#include "report/runs.h"
#include "runtime/measure.h"
#include "tuner/profile/energy.h"

namespace parapipe {
namespace {

constexpr double kWarmUpMs = 200;
/// How long the idle power is measured for.
constexpr double kIdleMs = 1000;
/// The time is divided among this many trials, whose frame rates give the spread.
constexpr int kBenchTrials = 5;
static_assert(kBenchTrials >= Measurement::kTrialsForSpread);

/// If `runs` is not null, it gets the runs of the measured frames' tasks.
std::vector<Trial> run_trials(const Arguments& arguments, Pipeline& pipeline,
                              const std::vector<Frame>& frames, std::vector<TaskRun>* runs) {
  const double seconds = arguments.seconds.value_or(kBenchSeconds);
  if (arguments.rate) {
    constexpr double kMostFrames = 1e9;
    const double frames_due = std::min(std::ceil(seconds * *arguments.rate), kMostFrames);
    const Arrivals arrivals{.fps = *arguments.rate,
                            .frames = arguments.frames.value_or(static_cast<int>(frames_due)),
                            .drops = arguments.drop};
    return {measure_at_rate(pipeline, frames, arrivals, runs)};
  }
  if (arguments.frames) {
    return {measure_trial(pipeline, frames, {.frames = *arguments.frames}, runs)};
  }

  // A trace is of one trial, so that its frames follow each other without a gap.
  std::vector<Trial> trials(runs == nullptr ? kBenchTrials : 1);
  const TrialLength length{.ms = 1000 * seconds / isize(trials)};
  for (Trial& trial : trials) trial = measure_trial(pipeline, frames, length, runs);
  return trials;
}

BenchResult::UnitShares shares_of(int unit, const PlanScope& scope,
                                  const std::vector<Trial>& trials) {
  double computing_ms = 0;
  double dispatch_ms = 0;
  double elapsed_ms = 0;
  for (const Trial& trial : trials) {
    computing_ms += trial.units[unit].computing_ms;
    dispatch_ms += trial.units[unit].dispatch_ms;
    elapsed_ms += trial.elapsed_ms;
  }

  const double computing = computing_ms / elapsed_ms;
  const double dispatching = dispatch_ms / elapsed_ms;
  const double waiting = std::max(0.0, 1 - computing - dispatching);
  return {scope.unit_names[unit], computing, dispatching, waiting};
}

/// Estimates the power from the time for which each processor was busy. Returns nothing unless the
/// SoC file gives a power for every processor. The energy of a frame is left for the caller.
std::optional<BenchResult::Energy> modelled_power(const Soc& soc, const PlanScope& scope,
                                                  const std::vector<Trial>& trials) {
  BenchResult::Energy energy{
      .power_w = soc.idle_w, .idle_w = soc.idle_w, .source = "modelled from the SoC file"};
  for (int p = 0; p < scope.processor_count(); ++p) {
    const std::optional<double> active_w = described_watts(soc, scope.processors[p]);
    if (!active_w) return std::nullopt;

    for (const Trial& trial : trials) {
      const double busy_share = trial.busy_ms[p] / trial.elapsed_ms;
      energy.power_w += *active_w * busy_share / isize(trials);
    }
  }
  return energy;
}

BenchResult summarise_bench(const BoundPlan& bound, const Arguments& arguments,
                            const std::vector<Trial>& trials,
                            std::optional<BenchResult::Energy> energy) {
  BenchResult result{.plan_name = describe(bound.plan, bound.scope),
                     .measured = summarise(trials),
                     .energy = std::move(energy)};
  if (arguments.rate) result.rate = {*arguments.rate, trials.front().dropped};
  if (result.energy) result.energy->frame_mj = 1000 * result.energy->power_w / result.measured.fps;
  for (int unit = 0; unit < bound.scope.unit_count(); ++unit) {
    result.units.push_back(shares_of(unit, bound.scope, trials));
  }
  return result;
}

/// Those of the plan, and the machine's other cores, whose clocks also draw power.
Clocks clocks_to_record(const BoundPlan& bound) {
  std::vector<Processor> processors = bound.scope.processors;
  const Topology topology = read_topology();
  for (const Cpu& cpu : topology.cpus) {
    if (cpu.unusable.empty()) processors.push_back(cpu_processor({cpu.number}));
  }
  return clocks_in_force(bound.clock_domains, bound.plan.clocks, processors);
}

void require_recordable(const RunRequest& request) {
  const Arguments& arguments = request.arguments;
  if (arguments.rate) {
    refuse("--record is for a plan that runs as fast as it can, so it cannot go with --rate");
  }
  if (!arguments.trace.empty() && is_same_place(arguments.trace, arguments.record)) {
    refuse("{}: --trace and --record name the same file", arguments.trace.string());
  }
  request.require_safe_output(arguments.record);
  require_runs_file(arguments.record);
}

}  // namespace

commands::Report commands::bench(const Path& model, const Path& plan_file, const Options& options) {
  const Arguments& arguments = options.values();
  const Platform& platform = arguments.platform;
  if (arguments.drop && !arguments.rate) refuse("--drop needs --rate, at which frames come");
  if (arguments.seconds && arguments.frames) {
    refuse("--seconds and --frames both say how long to measure; give one");
  }

  const RunRequest request{model, plan_file, arguments};
  const bool records = !arguments.record.empty();
  if (records) require_recordable(request);
  TraceRecorder trace(request);
  const BoundPlan bound = request.bind();
  const std::vector<Frame> frames =
      sample_frames(bound.model, arguments.input, bound.origin.profiled_shapes, kMostFramesInMemory,
                    kDistinctBenchFrames);
  const std::unique_ptr<EnergyMeter> meter = platform.open_meter();
  const std::unique_ptr<Pipeline> pipeline = start(bound, platform);
  const std::unique_ptr<ClockHold> hold = request.see_to_clocks(bound);
  const Clocks clocks = records ? clocks_to_record(bound) : Clocks();

  const double idle_w = meter ? meter->idle_watts(kIdleMs) : 0;
  measure_trial(*pipeline, frames, {.ms = kWarmUpMs});

  std::vector<Trial> trials;
  std::optional<BenchResult::Energy> energy;
  const auto measure = [&] { trials = run_trials(arguments, *pipeline, frames, trace.sink()); };
  if (meter) {
    energy = {.power_w = meter->mean_watts(measure),
              .idle_w = idle_w,
              .source = "measured by " + meter->name()};
  } else {
    measure();
    const std::optional<Soc> soc = platform.read_soc();
    if (soc) energy = modelled_power(*soc, bound.scope, trials);
  }

  trace.write(*pipeline);
  if (const std::optional<HotZone> hot = find_hot_zone("/")) {
    arguments.warn("{} is at {:.0f} C, so the chip may have throttled", hot->name, hot->celsius);
  }

  const BenchResult result = summarise_bench(bound, arguments, trials, energy);
  if (records) {
    throw_if_interrupted();
    RunFigures figures{result.measured.fps, result.measured.latency_ms, {}, mean_task_ms(trials)};
    if (meter && energy->power_w > 0) figures.watts = energy->power_w;
    append_run(arguments.record, bound.document.value(), clocks, figures);
  }
  return to_report(render_bench(result), arguments);
}

}  // namespace parapipe
