#include "base/text.h"
#include "commands.h"
#include "onnx/sample_frames.h"
#include "platform/thermal.h"
#include "report/table.h"
#include "runtime/measure.h"
#include "tuner/profile/energy.h"

namespace parapipe::cli {
namespace {

constexpr double kWarmUpMs = 200;
constexpr double kIdleMs = 1000;
constexpr int kDigits = 4;

/// Each unit's share of the time, as a table and as JSON.
std::pair<Table, Json> unit_shares(const PlanScope& scope, const std::vector<Trial>& trials) {
  Table table = {{"unit", "computing", "handing over", "waiting"}};
  Json units = Json::array();
  for (int unit = 0; unit < scope.unit_count(); ++unit) {
    UnitTime total;
    double elapsed_ms = 0;
    for (const Trial& trial : trials) {
      total.computing_ms += trial.units[unit].computing_ms;
      total.dispatch_ms += trial.units[unit].dispatch_ms;
      elapsed_ms += trial.elapsed_ms;
    }
    const double computing = total.computing_ms / elapsed_ms;
    const double handing_over = total.dispatch_ms / elapsed_ms;
    const double waiting = std::max(0.0, 1 - computing - handing_over);
    const auto percent = [](double share) { return fmt::format("{:.1f}%", 100 * share); };
    table.push_back(
        {scope.unit_names[unit], percent(computing), percent(handing_over), percent(waiting)});
    units.push_back({{"name", scope.unit_names[unit]},
                     {"computing", rounded(computing, 4)},
                     {"handing_over", rounded(handing_over, 4)},
                     {"waiting", rounded(waiting, 4)}});
  }
  return {table, units};
}

std::vector<Trial> run_trials(const Arguments& arguments, Pipeline& pipeline,
                              const std::vector<Frame>& frames, std::vector<TaskRun>* runs) {
  constexpr int kTrials = 5;
  if (arguments.rate) {
    const double count =
        arguments.frames ? *arguments.frames : std::ceil(arguments.seconds * *arguments.rate);
    return {measure_at_rate(
        pipeline, frames, {*arguments.rate, static_cast<int>(std::min(count, 1e9)), arguments.drop},
        runs)};
  }
  // One trial if frames are counted or traced, so that they follow each other without a gap.
  const int count = arguments.frames || runs != nullptr ? 1 : kTrials;
  const TrialLength length = arguments.frames ? TrialLength{*arguments.frames, 0}
                                              : TrialLength{1, 1000 * arguments.seconds / count};
  std::vector<Trial> trials;
  trials.reserve(count);
  for (int i = 0; i < count; ++i) trials.push_back(measure_trial(pipeline, frames, length, runs));
  return trials;
}

struct Power {
  double watts;
  double idle_w;
  std::string source;
};

/// From the time that each processor was busy. Nothing unless the SoC file gives each a power.
std::optional<Power> modelled_power(const Soc& soc, const PlanScope& scope,
                                    const std::vector<Trial>& trials) {
  Power power{soc.idle_w, soc.idle_w, "modelled from the SoC file"};
  for (int p = 0; p < scope.processor_count(); ++p) {
    const std::optional<double> watts = described_watts(soc, scope.processors[p]);
    if (!watts) return std::nullopt;
    for (const Trial& trial : trials)
      power.watts += *watts * trial.busy_ms[p] / trial.elapsed_ms / isize(trials);
  }
  return power;
}

}  // namespace

int bench_command(const Arguments& arguments) {
  if (arguments.drop && !arguments.rate) refuse("--drop needs --rate, at which frames come");
  require_safe_output(arguments.trace, arguments);
  const BoundPlan bound = bind_plan(arguments.subject, arguments.plan, arguments.platform);
  const std::vector<Frame> frames =
      sample_frames(bound.model, arguments.input, bound.origin.profiled_shapes, kMostFrames, 4);
  const std::unique_ptr<EnergyMeter> meter = arguments.platform.open_meter();
  const std::unique_ptr<Pipeline> pipeline = start(bound, arguments.platform);
  const double idle_w = meter ? meter->idle_watts(kIdleMs) : 0;
  measure_trial(*pipeline, frames, {1, kWarmUpMs});

  std::vector<TaskRun> runs;
  std::vector<Trial> trials;
  const auto measure = [&] {
    trials = run_trials(arguments, *pipeline, frames, arguments.trace.empty() ? nullptr : &runs);
  };
  std::optional<Power> power;
  if (meter) {
    power = {meter->mean_watts(measure), idle_w, "measured by " + meter->name()};
  } else {
    measure();
    if (const auto soc = arguments.platform.read_soc())
      power = modelled_power(*soc, bound.scope, trials);
  }
  write_trace(arguments, *pipeline, std::move(runs));
  if (const auto hot = find_hot_zone("/")) {
    print_message(
        fmt::format("{} is at {:.0f} C, so the chip may have throttled", hot->name, hot->celsius));
  }

  const Measurement measured = summarise(trials);
  Json document = measurement_json(measured);
  if (trials.size() == 1) document.erase("spread");
  std::string text = fmt::format(
      "{}, measured over {}\nlatency     p50 {} ms, p99 {} ms{}\nframe rate  {} frames/s{}\n",
      describe(bound.plan, bound.scope), counted(measured.frames, "frame"), figure(measured.p50_ms),
      figure(measured.p99_ms), arguments.rate ? ", from when each frame was due" : "",
      figure(measured.fps),
      trials.size() == 1 ? "" : fmt::format(", spread {:.1f}%", 100 * measured.spread));
  if (arguments.rate) {
    document.update({{"rate", *arguments.rate}, {"dropped", trials.front().dropped}});
    text += fmt::format("dropped     {}\n", counted(trials.front().dropped, "frame"));
  }
  if (power) {
    const double energy_mj = 1000 * power->watts / measured.fps;
    document.update({{"energy_mj", rounded(energy_mj, kDigits)},
                     {"power_w", rounded(power->watts, kDigits)},
                     {"idle_w", rounded(power->idle_w, kDigits)},
                     {"energy_source", power->source}});
    text += fmt::format("energy      {} mJ a frame, at {} W ({} idle), {}\n", figure(energy_mj),
                        figure(power->watts), figure(power->idle_w), power->source);
  }
  const auto [table, units] = unit_shares(bound.scope, trials);
  document["units"] = units;
  print_result(arguments, document, text + "\n" + to_text(table));
  return kDone;
}

}  // namespace parapipe::cli
