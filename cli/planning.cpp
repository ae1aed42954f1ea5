// The commands that make or predict plans: profile, plan, estimate, tune and demo.
#include "tuner/planning.h"

#include <fmt/ranges.h>

#include "base/text.h"
#include "commands.h"
#include "formats/cost_table_file.h"
#include "onnx/builtin.h"
#include "onnx/sample_frames.h"
#include "report/folder.h"
#include "report/table.h"
#include "runtime/measure.h"
#include "schedule/simulate.h"
#include "tuner/tune.h"

namespace parapipe::cli {
namespace {

constexpr double kProfileSeconds = 20;
constexpr double kDemoSeconds = 25;

/// Call first in a command: the time limit counts from here.
SearchOptions options_from(const Arguments& arguments, double default_seconds) {
  const auto log = [start_ms = now_ms()](const std::string& line) {
    print_message(fmt::format("[{:5.1f} s] {}", (now_ms() - start_ms) / 1000, line));
  };
  const double time_limit_s = arguments.time_limit_s.value_or(default_seconds);
  return {.mode = arguments.mode,
          .mapper = arguments.mapper,
          .limits = arguments.limits,
          .deadline = Deadline::in_ms(1000 * time_limit_s),
          .progress = Progress(log),
          .time_limit_s = time_limit_s};
}

std::string next_command(const Arguments& arguments, const Findings& findings) {
  std::string command = run_command_for(findings, Path(arguments.output) / "latency.json");
  const auto pass_on = [&](const char* flag, const std::string& value) {
    if (!value.empty()) command += fmt::format(" {} {}", flag, shell_word(value));
  };

  pass_on("--input", arguments.input);
  const bool many = !arguments.input.empty() && std::filesystem::is_directory(arguments.input);
  pass_on("--output", Path(arguments.output) / (many ? "results" : "result.npz"));
  return command;
}

std::string findings_text(const Findings& findings) {
  std::string text =
      fmt::format("{}{}{}\n\n{}", findings.table.name, findings.table.name.empty() ? "" : ", ",
                  basis(findings), to_text(table_of(findings)));
  const std::vector<std::string> remarks = remarks_on(findings);
  if (!remarks.empty()) text += fmt::format("\n{}\n", fmt::join(remarks, "\n"));
  return text;
}

/// Writes the folder and prints the result. `next` is the command to suggest, if any.
int deliver(const Arguments& arguments, const Findings& findings, const std::string& next) {
  Json document = findings_json(findings, arguments.output);
  std::string text = findings_text(findings);
  if (findings.front.empty()) {
    print_result(arguments, document, text);
    require_a_plan(findings);
  }
  write_findings(findings, arguments.output, /*with_costs=*/!next.empty());
  text += fmt::format("\nThe plans and report.html are in {}\n", arguments.output);
  if (!next.empty()) {
    document["next"] = next;
    text += fmt::format("Next:\n  {}\n", next);
  }
  print_result(arguments, document, text);
  return kDone;
}

}  // namespace

int profile_command(const Arguments& arguments) {
  const SearchOptions options = options_from(arguments, kProfileSeconds);
  if (arguments.modelled && arguments.platform.soc.empty())
    refuse("--modelled needs --soc, to say for which chip");
  require_writable_file(arguments.output);
  require_distinct(arguments.output, arguments.subject);
  const Model model = with_fixed_shapes(load_model(arguments.subject), arguments.shapes);
  const CostTable table =
      arguments.modelled
          ? profile_modelled(model, arguments.platform, arguments.input)
          : profile(model, arguments.platform, arguments.input, options.deadline, options.progress);
  throw_if_interrupted();
  write_file(arguments.output, cost_table_text(table));

  Json document = {{"file", arguments.output},
                   {"source", table.origin.source},
                   {"operators", table.operator_count()},
                   {"uncut_ms", Json::object()}};
  Table rows = {{"processor", "uncut ms", "ms a task"}};
  for (int p = 0; p < table.processor_count(); ++p) {
    const Processor& processor = table.processors[p];
    const double ms = task_duration_ms(table, uncut_lane(table.dag, p).tasks.front());
    if (ms < kInfinity) document["uncut_ms"][processor.name] = tidy(ms);
    rows.push_back({processor.name, ms < kInfinity ? figure(ms) : "-", figure(processor.task_ms)});
  }
  print_result(arguments, document,
               fmt::format("{}, {}: {}\n\n{}\nNext:\n  parapipe plan {} -o out\n", table.name,
                           table.origin.source, counted(table.operator_count(), "operator"),
                           to_text(rows), shell_word(arguments.output)));
  return kDone;
}

int plan_command(const Arguments& arguments) {
  const SearchOptions options = options_from(arguments, kPlanSeconds);
  require_writable_folder(arguments.output);
  return deliver(arguments,
                 find_plans(read_cost_table(JsonValue::read(arguments.subject)), options), "");
}

int estimate_command(const Arguments& arguments) {
  const CostTable table = read_cost_table(JsonValue::read(arguments.subject));
  const Entry entry = entry_for(PlanFile(JsonValue::read(arguments.plan)).resolve(table), table);
  const Prediction& predicted = entry.plan->predicted;
  const Json document = estimate_json(predicted, table.origin);
  std::string text =
      fmt::format("{}, {}\nlatency     {} ms ({} for a frame alone)\nframe rate  {} frames/s\n",
                  entry.name, predicted_from(table.origin), figure(predicted.latency_ms),
                  figure(predicted.unloaded_latency_ms), figure(predicted.fps));
  if (predicted.energy_mj) {
    text += fmt::format("energy      {} mJ a frame, at {} W\n", figure(*predicted.energy_mj),
                        figure(predicted.power_w()));
  }
  print_result(arguments, document, text);
  return kDone;
}

int tune_command(const Arguments& arguments) {
  const Tuning options{arguments.platform, arguments.input, arguments.tolerance,
                       options_from(arguments, kTuneSeconds)};
  require_writable_folder(arguments.output);
  const Model model = with_fixed_shapes(load_model(arguments.subject), arguments.shapes);
  const Findings findings = tune(model, options);
  return deliver(arguments, findings, next_command(arguments, findings));
}

int demo_command(const Arguments& arguments) {
  constexpr int kFrames = 50;
  const Tuning options{.platform = arguments.platform,
                       .search = options_from(arguments, kDemoSeconds)};
  const ScratchFolder scratch;
  const Path folder = arguments.output.empty() ? scratch.path() : Path(arguments.output);
  const Path file = folder / "googlenet.onnx";
  write_file(file, googlenet_file());
  Model model = load_model(file);
  model.name = file.filename();
  const Findings findings = tune(model, options);
  write_findings(findings, folder, /*with_costs=*/true);

  options.search.progress("running {} frames through latency.json", kFrames);
  const auto pipeline =
      start(bind_plan(file, folder / "latency.json", arguments.platform), arguments.platform);
  const Measurement measured =
      summarise({measure_trial(*pipeline, sample_frames(model, {}, {}, 0, 4), {kFrames, 0})});
  Json document = findings_json(findings, arguments.output);
  document["run"] = measurement_json(measured);
  print_result(arguments, document,
               fmt::format("{}\nRan {} frames through latency.json: p50 {} ms, measured.\n"
                           "Next, with a model of your own:\n  parapipe tune model.onnx -o out\n",
                           findings_text(findings), measured.frames, figure(measured.p50_ms)));
  return kDone;
}

}  // namespace parapipe::cli
