#include "report/front.h"

#include <fmt/ranges.h>

#include "base/text.h"
#include "formats/clock_file.h"
#include "formats/plan_file.h"
#include "report/verdict.h"

namespace parapipe {
namespace {

using Cells = std::vector<std::string>;

const ScoredPlan& any_plan_of(const TuneResult& result) {
  return result.front.empty() ? result.nearest.value() : result.front.front();
}

/// `tune` measures either all the plans that it reports or, after an early interrupt, none.
bool is_measured(const TuneResult& result) { return any_plan_of(result).measured.has_value(); }

void append_cells(Cells& row, const Cells& more) {
  row.insert(row.end(), more.begin(), more.end());
}

Cells measured_heading(bool with_energy) {
  Cells heading = {"p50 ms",       "p99 ms",        "frames/s", "spread",
                   "output error", "latency error", "fps error"};
  if (with_energy) heading.emplace_back("mJ/frame");
  return heading;
}

Cells measured_cells(const ScoredPlan& scored, bool with_energy) {
  const auto error_of = [](double predicted, double measured) {
    return fmt::format("{:+.0f}%", 100 * (predicted / measured - 1));
  };

  Cells cells;
  if (const std::optional<Measurement>& measured = scored.measured) {
    cells = {figure(measured->p50_ms), measured->has_p99() ? figure(measured->p99_ms) : "-",
             figure(measured->fps), measured->has_spread() ? percentage(measured->spread) : "-"};
    if (scored.plan) {
      cells.push_back(measured->error ? fmt::format("{:.2g}", *measured->error) : "-");
      cells.push_back(error_of(scored.plan->predicted.latency_ms, measured->latency_ms));
      cells.push_back(error_of(scored.plan->predicted.fps, measured->fps));
    }
  }
  cells.resize(measured_heading(with_energy).size(), "-");

  if (with_energy && scored.plan) cells.back() = figure(energy_to_compare(scored.plan->predicted));
  return cells;
}

/// Says why some cells of the table have no figure. It is empty if all have one.
std::string remark_on_samples(const TuneResult& result) {
  bool lacks_p99 = false;
  bool lacks_spread = false;
  const auto look_at = [&](const ScoredPlan& scored) {
    if (!scored.measured) return;
    lacks_p99 |= !scored.measured->has_p99();
    lacks_spread |= !scored.measured->has_spread();
  };
  std::ranges::for_each(result.front, look_at);
  std::ranges::for_each(result.others, look_at);
  if (result.nearest) look_at(*result.nearest);

  std::vector<std::string> needs;
  if (lacks_p99) needs.push_back(fmt::format("a p99 needs {} frames", Measurement::kFramesForP99));
  if (lacks_spread) {
    needs.push_back(fmt::format("a spread needs {} trials", Measurement::kTrialsForSpread));
  }
  if (needs.empty()) return "";
  return fmt::format(
      "A \"-\" stands for too few samples: {}. `parapipe bench` measures for longer.",
      fmt::join(needs, ", and "));
}

Cells predicted_heading(bool with_energy) {
  Cells heading = {"latency ms", "frames/s"};
  if (with_energy) append_cells(heading, {"mJ/frame", "W"});
  append_cells(heading, {"latency gap", "period gap"});
  return heading;
}

Cells predicted_cells(const ScoredPlan& scored, bool with_energy) {
  const Prediction& predicted = scored.plan.value().predicted;
  Cells cells = {figure(predicted.latency_ms), figure(predicted.fps)};
  if (with_energy) {
    const double power_w = predicted.at_rate ? predicted.at_rate->power_w() : predicted.power_w();
    cells.push_back(predicted.energy_mj ? figure(energy_to_compare(predicted)) : "-");
    cells.push_back(predicted.energy_mj ? figure(power_w) : "-");
  }

  const PlanAnalysis& analysis = scored.analysis.value();
  append_cells(cells, {percentage(analysis.latency_gap), percentage(analysis.period_gap)});
  return cells;
}

/// The domains for which the table has a column.
std::vector<ClockDomain> domains_shown(const TuneResult& result) {
  const bool has_clocks = !any_plan_of(result).plan.value().clocks.empty();
  return has_clocks ? result.table.clocks : std::vector<ClockDomain>();
}

/// Says at which rate the energies are, and how to get the clocks of the plan that needs least.
std::vector<std::string> remarks_on_energy(const TuneResult& result) {
  std::vector<std::string> remarks;
  for (const ScoredPlan& scored : result.front) {
    if (!contains(scored.ends, "energy")) continue;
    const Plan& plan = scored.plan.value();
    if (plan.predicted.at_rate) {
      remarks.push_back(
          fmt::format("Energy and power are at {:g} frames/s, with the idle time between frames.",
                      result.rate_fps));
    }
    if (!lowers_a_clock(plan.clocks, result.table.clocks)) continue;

    const std::vector<std::string>& commands = scored.analysis.value().clock_commands;
    remarks.push_back(
        fmt::format("energy.json needs its clocks set: {} MHz. `run --set-clocks` does that{}",
                    describe(plan.clocks), commands.empty() ? "." : ", and so do these:"));
    for (const std::string& command : commands) remarks.push_back("  " + command);
  }
  return remarks;
}

std::string label_of(const ScoredPlan& scored) {
  if (scored.baseline.empty()) return scored.name;
  if (!scored.plan) return scored.baseline;
  return fmt::format("{} ({})", scored.baseline, scored.name);
}

std::string front_text(const TuneResult& result) {
  std::string title = basis_of(result);
  if (!result.table.name.empty()) title = fmt::format("{}, {}", result.table.name, title);
  std::string text = fmt::format("{}\n\n{}", title, to_text(table_of(result)));

  const std::vector<std::string> remarks = remarks_on(result);
  if (!remarks.empty()) text += fmt::format("\n{}\n", fmt::join(remarks, "\n"));
  return text;
}

Json solve_json(const Solve& solve) {
  return {{"formulation", solve.formulation},
          {"placed", solve.placed},
          {"variables", solve.variables},
          {"constraints", solve.constraints},
          {"status", solve.status},
          {"start_ms", tidy(solve.start_ms)},
          {"result_ms", tidy(solve.result_ms)},
          {"bound_ms", tidy(solve.bound_ms)},
          {"seconds", rounded(solve.seconds, 3)}};
}

Json scored_plan_json(const ScoredPlan& scored) {
  Json object = {{"name", scored.name}};
  if (!scored.baseline.empty()) object["baseline"] = scored.baseline;
  if (scored.plan) {
    const PlanAnalysis& analysis = scored.analysis.value();
    if (!scored.plan->clocks.empty()) object["clocks"] = clocks_json(scored.plan->clocks);
    if (!analysis.clock_commands.empty()) object["clock_commands"] = analysis.clock_commands;
    object["predicted"] = prediction_json(scored.plan->predicted);
    object["gap"] = {{"latency", rounded(analysis.latency_gap, 4)},
                     {"period", rounded(analysis.period_gap, 4)}};
    object["bottleneck"] = analysis.bottleneck;
  }
  if (scored.measured) object["measured"] = measurement_json(*scored.measured);
  return object;
}

Json conditions_json(const Conditions& conditions) {
  constexpr int kDigits = 3;
  const auto lost_cores_json = [](const Interference& lost) -> Json {
    return {{"other_programs", rounded(lost.in_cores(lost.other_programs_ms), kDigits)},
            {"stolen", rounded(lost.in_cores(lost.stolen_ms), kDigits)},
            {"throttled", rounded(lost.in_cores(lost.throttled_ms), kDigits)}};
  };
  Json object = {{"busy", conditions.was_busy()},
                 {"drifted", conditions.has_drifted()},
                 {"lost_cores",
                  {{"profiling", lost_cores_json(conditions.while_profiling)},
                   {"measuring", lost_cores_json(conditions.while_measuring)}}},
                 {"profiles", conditions.profiles},
                 {"discarded_trials", conditions.discarded_trials},
                 {"early_ms", rounded(conditions.early_ms, kDigits)}};
  if (conditions.late_ms > 0) object["late_ms"] = rounded(conditions.late_ms, kDigits);
  return object;
}

Json front_json(const TuneResult& result, const Path& folder) {
  Json document = {
      {"name", result.table.name}, {"basis", basis_of(result)}, {"plans", Json::array()}};
  for (int i = 0; i < isize(result.front); ++i) {
    Json object = {{"file", (folder / plan_file_name(i)).string()}};
    object.update(scored_plan_json(result.front[i]));
    for (const std::string& end : result.front[i].ends) document[end] = object;
    document["plans"].push_back(std::move(object));
  }
  if (result.nearest) {
    document["nearest"] = scored_plan_json(*result.nearest);
    document["nearest"]["misses"] = result.misses;
  }
  document["others"] = Json::array();
  for (const ScoredPlan& other : result.others) {
    document["others"].push_back(scored_plan_json(other));
  }

  document["bounds"] = {{"latency_ms", tidy(result.bounds.latency_ms)},
                        {"period_ms", tidy(result.bounds.period_ms)}};
  document["solves"] = Json::array();
  for (const Solve& solve : result.solves) document["solves"].push_back(solve_json(solve));
  if (result.conditions) document["conditions"] = conditions_json(*result.conditions);
  document["notes"] = result.notes;
  document["cut_short"] = result.was_cut_short;
  return document;
}

/// A JSON string is also a Python one.
std::string python_text(const std::string& text) { return Json(valid_utf8(text)).dump(); }

std::string line_to_paste(const TuneResult& result, const TuneSetting& setting) {
  std::string arguments = python_text(result.model_file);
  if (!setting.is_in_cache) arguments += ", plan=" + python_text(setting.folder);
  for (size_t i = 0; i + 1 < result.flags.size(); i += 2) {
    std::string keyword = result.flags[i].substr(2);
    std::ranges::replace(keyword, '-', '_');
    arguments += fmt::format(", {}={}", keyword, python_text(result.flags[i + 1]));
  }
  if (setting.has_devices) arguments += ", devices=devices";
  return fmt::format("session = parapipe.InferenceSession({})", arguments);
}

}  // namespace

Rendering render_plan(const TuneResult& result, const Path& folder) {
  Rendering rendering{front_json(result, folder), front_text(result), table_of(result)};
  if (!result.front.empty()) {
    rendering.text += fmt::format("\nThe plans and report.html are in {}\n", folder.string());
  }
  return rendering;
}

Rendering render_tune(const TuneResult& result, const TuneSetting& setting) {
  Rendering rendering = render_plan(result, setting.folder);
  if (result.front.empty()) return rendering;

  std::string next = run_command_for(result, setting.folder / "latency.json");
  for (const std::string& flag : setting.input_flags) next += " " + shell_word(flag);
  const Path results = setting.has_many_frames ? "results" : "result.npz";
  next += " --output " + shell_word(setting.is_in_cache ? results : setting.folder / results);

  Json verdict = verdict_json(result.gain);
  verdict["line"] = line_to_paste(result, setting);
  const char* advice = "To use the plans, write this in place of ONNX Runtime's session:";
  if (!verdict["helps_a_session"].get<bool>()) {
    advice = setting.is_in_cache
                 ? "A session would gain nothing, so this one leaves the model to ONNX Runtime:"
                 : "A session would gain nothing. To use the plans all the same:";
  }
  rendering.text +=
      fmt::format("To run a frame through latency.json:\n  {}\n\n{}\n{}\n  {}\n", next,
                  verdict["text"].get<std::string>(), advice, verdict["line"].get<std::string>());
  rendering.document.update(
      {{"folder", setting.folder.string()}, {"next", next}, {"verdict", verdict}});
  return rendering;
}

Rendering render_demo(const TuneResult& result, const Path& folder, const Measurement& run) {
  Rendering rendering{front_json(result, folder), front_text(result), table_of(result)};
  const Json verdict = verdict_json(result.gain);
  rendering.document.update({{"run", measurement_json(run)}, {"verdict", verdict}});
  rendering.text += fmt::format(
      "\nRan {} frames through latency.json: p50 {} ms, measured.\n\n{}\n"
      "Next, with a model of your own:\n  parapipe tune model.onnx\n",
      run.frames, figure(run.p50_ms), verdict["text"].get<std::string>());
  return rendering;
}

std::string failure_of(const TuneResult& result) {
  if (!result.front.empty()) return "";
  return fmt::format("no plan meets the limits; the nearest is '{}', whose {}",
                     result.nearest.value().name, result.misses);
}

std::string plan_file_name(int position) {
  return fmt::format("plans/plan-{:02}.json", position + 1);
}

std::string run_command_for(const TuneResult& result, const std::string& plan_file) {
  std::string model = result.model_file;
  if (model.empty()) model = result.table.origin.model_name;
  if (model.empty()) model = "MODEL.onnx";

  std::string command =
      fmt::format("parapipe run {} --plan {}", shell_word(model), shell_word(plan_file));
  for (const std::string& flag : result.flags) command += " " + shell_word(flag);
  return command;
}

std::string basis_of(const TuneResult& result) {
  return is_measured(result) ? "measured" : predicted_from(result.table.origin);
}

std::string predicted_from(const Origin& origin) {
  if (origin.source.empty()) return "predicted";
  return fmt::format("predicted from {} costs", origin.source);
}

Table table_of(const TuneResult& result) {
  const bool measured = is_measured(result);
  const bool with_energy = result.table.knows_energy();
  const std::vector<ClockDomain> domains = domains_shown(result);

  Cells heading = {"file", "plan"};
  for (const ClockDomain& domain : domains) heading.push_back(domain.name + " MHz");
  append_cells(heading, measured ? measured_heading(with_energy) : predicted_heading(with_energy));
  Table table = {heading};

  const auto add_row = [&](const std::string& file, const ScoredPlan& scored) {
    Cells row = {file, label_of(scored)};
    for (const ClockDomain& domain : domains) {
      row.push_back(fmt::format("{:g}", mhz_of(domain, scored.plan.value().clocks)));
    }
    append_cells(
        row, measured ? measured_cells(scored, with_energy) : predicted_cells(scored, with_energy));
    table.push_back(std::move(row));
  };
  for (int i = 0; i < isize(result.front); ++i) {
    const ScoredPlan& scored = result.front[i];
    const std::string end_files = fmt::format("{}.json", fmt::join(scored.ends, ".json, "));
    add_row(scored.ends.empty() ? plan_file_name(i) : end_files, scored);
  }
  if (result.nearest) add_row("(nearest)", *result.nearest);
  for (const ScoredPlan& other : result.others) {
    add_row(other.baseline.empty() ? "(not kept)" : "(baseline)", other);
  }
  return table;
}

std::vector<std::string> remarks_on(const TuneResult& result) {
  std::vector<std::string> remarks;
  if (!is_measured(result)) {
    const double highest_fps = 1000 / std::max(result.bounds.period_ms, 1e-9);
    remarks.push_back(
        fmt::format("The gaps are to proven bounds: no plan is under {} ms or over {} frames/s.",
                    figure(result.bounds.latency_ms), figure(highest_fps)));
    for (const ScoredPlan& scored : result.front) {
      if (scored.ends.empty()) continue;
      remarks.push_back(
          fmt::format("{}.json: {}", scored.ends.front(), scored.analysis.value().bottleneck));
    }
  }

  if (std::string remark = remark_on_samples(result); !remark.empty()) {
    remarks.push_back(std::move(remark));
  }

  append_cells(remarks, remarks_on_energy(result));
  const std::string& energy_source = result.table.origin.energy;
  if (!energy_source.empty()) {
    remarks.push_back(fmt::format("Energies are predicted from powers {}.", energy_source));
  }
  for (const std::string& note : result.notes) remarks.push_back("Note: " + note);
  return remarks;
}

}  // namespace parapipe
