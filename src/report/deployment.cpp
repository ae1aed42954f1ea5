#include "report/deployment.h"

#include <fmt/ranges.h>

#include "report/front.h"

namespace parapipe {
namespace {

constexpr int kStreamDigits = 5;

double shortened(double value) { return rounded(value, kStreamDigits); }

std::string deadline_cell(const StreamSpec& stream) {
  return stream.deadline_ms ? fmt::format("{:.8g}", *stream.deadline_ms) : "-";
}

std::string drift_cell(const std::optional<double>& drift) {
  return drift ? fmt::format("{:+.0f}%", 100 * *drift) : "-";
}

Json loads_json(const std::vector<std::string>& names, const std::vector<double>& loads) {
  Json units = Json::array();
  for (int unit = 0; unit < isize(names); ++unit) {
    units.push_back({{"name", names[unit]}, {"load", shortened(loads[unit])}});
  }
  return units;
}

std::string loads_text(const std::vector<std::string>& names, const std::vector<double>& loads) {
  std::vector<std::string> parts;
  for (int unit = 0; unit < isize(names); ++unit) {
    if (loads[unit] > 0) parts.push_back(fmt::format("{} {:.0f}%", names[unit], 100 * loads[unit]));
  }
  return parts.empty() ? "none" : fmt::format("{}", fmt::join(parts, ", "));
}

Json stream_measurement_json(const StreamMeasurement& measured) {
  Json object = {{"frames", measured.frames},
                 {"fps", shortened(measured.fps)},
                 {"p50_ms", shortened(measured.p50_ms)},
                 {"p95_ms", shortened(measured.p95_ms)},
                 {"p99_ms", shortened(measured.p99_ms)},
                 {"max_ms", shortened(measured.worst_ms)},
                 {"missed_deadlines", measured.missed_deadlines},
                 {"dropped", measured.dropped},
                 {"on_time", shortened(measured.on_time())}};
  if (measured.drift) object["drift"] = shortened(*measured.drift);
  return object;
}

Json chip_measurement_json(const DeploymentMeasurement& measured) {
  return {{"seconds", shortened(measured.seconds)},
          {"cpu_cores", shortened(measured.cpu_cores)},
          {"units", loads_json(measured.unit_names, measured.loads)}};
}

Json rate_and_deadline_json(const StreamSpec& stream) {
  Json object = {{"name", stream.name}};
  if (stream.fps > 0) object["fps"] = tidy(stream.fps);
  if (stream.deadline_ms) object["deadline_ms"] = *stream.deadline_ms;
  return object;
}

/// What is wrong with the plans that come nearest.
std::string what_is_short(const DeploymentResult& result, const Shortage& shortage) {
  const Forecast& forecast = result.found.forecast;
  const StreamSpec& stream = result.problem.streams[shortage.stream];
  const StreamForecast& figures = forecast.streams[shortage.stream];
  const std::string& unit = result.found.unit_names[shortage.unit];
  const double load = shortage.load;

  if (shortage.cause != Shortage::Cause::kUnitTime) {
    const std::string need = shortage.cause == Shortage::Cause::kCpuLimit
                                 ? fmt::format("{:.2f} cores, over --max-cpu {:g}",
                                               forecast.cpu_cores, result.limits.max_cpu_cores)
                                 : fmt::format("{:.3g} W, over --max-power {:g}",
                                               forecast.power_w(), result.limits.max_power_w);
    return fmt::format(
        "the streams need {}, and '{}' takes most, on unit '{}'{}", need, stream.name, unit,
        stream.fps == 0 ? "; it keeps its units busy unless you give it an 'fps'" : "");
  }
  if (load > 1) {
    return fmt::format(
        "stream '{}' cannot have {:g} frames/s, because unit '{}' would need {:.0f}% of its time",
        stream.name, stream.fps, unit, std::ceil(100 * load));
  }
  const std::string wanted = figures.worst_ms > stream.deadline_ms.value_or(kInfinity)
                                 ? fmt::format("keep its deadline of {:g} ms", *stream.deadline_ms)
                                 : fmt::format("have {:g} frames/s", stream.fps);
  return fmt::format(
      "stream '{}' cannot {}: a frame takes up to {} ms, and unit '{}' is short, with a load of "
      "{:.0f}%",
      stream.name, wanted, figure(figures.worst_ms), unit, 100 * load);
}

std::string what_would_fit(const Workload& asked, const Workload& fitting) {
  if (fitting.empty()) return "No rates were found that would fit";
  std::vector<std::string> parts;
  for (int s = 0; s < isize(asked); ++s) {
    std::string part = fitting[s].fps > 0 ? fmt::format(" at {:g} frames/s", fitting[s].fps) : "";
    if (fitting[s].deadline_ms != asked[s].deadline_ms) {
      part += fmt::format(" with a deadline of {:g} ms", fitting[s].deadline_ms.value());
    }
    if (!part.empty()) parts.push_back(fmt::format("'{}'{}", asked[s].name, part));
  }
  return fmt::format("These would fit: {}", fmt::join(parts, ", "));
}

Json shortage_json(const DeploymentResult& result, const Shortage& shortage) {
  Json object = {{"stream", result.problem.streams[shortage.stream].name},
                 {"unit", result.found.unit_names[shortage.unit]},
                 {"load", shortened(shortage.load)},
                 {"would_fit", Json::array()}};
  for (const StreamSpec& stream : shortage.fitting)
    object["would_fit"].push_back(rate_and_deadline_json(stream));
  return object;
}

}  // namespace

std::string stream_plan_file_name(int stream) {
  return fmt::format("streams/plan-{:02}.json", stream + 1);
}

std::string stream_costs_file_name(const JointProblem& problem, int stream) {
  return fmt::format("streams/costs-{:02}.json",
                     index_of(problem.model_of, problem.model_of[stream]) + 1);
}

void add_figures(const DeploymentResult& result, Json& document) {
  const Forecast& forecast = result.found.forecast;
  for (int s = 0; s < isize(forecast.streams); ++s) {
    const StreamForecast& figures = forecast.streams[s];
    Json& entry = document["streams"][s];
    entry["predicted"] = {{"fps", shortened(figures.fps)},
                          {"latency_ms", shortened(figures.worst_ms)},
                          {"p50_ms", shortened(figures.median_ms)}};
    if (result.measured) entry["measured"] = stream_measurement_json(result.measured->streams[s]);
  }

  Json& predicted = document["predicted"] = {{"headroom", rounded(result.found.headroom, 3)},
                                             {"cpu_cores", shortened(forecast.cpu_cores)}};
  if (forecast.active_w) predicted["power_w"] = shortened(forecast.power_w());
  predicted["units"] = loads_json(result.found.unit_names, forecast.loads);
  if (result.measured) document["measured"] = chip_measurement_json(*result.measured);
}

std::string basis_of(const DeploymentResult& result) {
  return result.measured ? "measured" : predicted_from(result.problem.table_of(0).origin);
}

Table table_of(const DeploymentResult& result) {
  Table table = {{"stream", "plan", "frames/s", "deadline ms", "p50 ms"}};
  if (result.measured) table[0].insert(table[0].end(), {"worst ms", "on time"});
  table[0].emplace_back(result.measured ? "predicted worst ms" : "worst ms");

  for (int s = 0; s < isize(result.problem.streams); ++s) {
    const StreamSpec& stream = result.problem.streams[s];
    const StreamForecast& predicted = result.found.forecast.streams[s];
    const StreamMeasurement* measured = result.measured ? &result.measured->streams[s] : nullptr;
    std::vector<std::string> row = {
        stream.name, describe(result.found.plans[s], result.problem.table_of(s)),
        figure(measured != nullptr ? measured->fps : predicted.fps), deadline_cell(stream),
        figure(measured != nullptr ? measured->p50_ms : predicted.median_ms)};
    if (measured != nullptr)
      row.insert(row.end(), {figure(measured->worst_ms), percentage(measured->on_time())});
    row.push_back(figure(predicted.worst_ms));
    table.push_back(std::move(row));
  }
  return table;
}

std::vector<std::string> remarks_on(const DeploymentResult& result) {
  const JointResult& found = result.found;
  const Forecast& forecast = found.forecast;
  std::vector<std::string> remarks = {
      fmt::format("Predicted loads: {}.", loads_text(found.unit_names, forecast.loads)),
      fmt::format(
          "Predicted CPU time: {:.3g} cores.{}", forecast.cpu_cores,
          forecast.active_w ? fmt::format(" Predicted power: {:.3g} W.", forecast.power_w()) : "")};

  if (found.shortage) {
    remarks.emplace_back("These are the plans that come nearest. Nothing was written.");
  } else if (result.problem.headroom > 0) {
    remarks.push_back(fmt::format(
        "The deadlines should hold with every task {:.0f}% slower{}.", 100 * found.headroom,
        found.headroom < result.problem.headroom - 1e-9 ? ", which is the most that was found"
                                                        : ""));
  }
  for (int s = 0; s < isize(forecast.streams) && !found.shortage; ++s) {
    if (forecast.streams[s].occupancy * frames_in_flight(found.plans[s]) <= 1) continue;
    remarks.push_back(
        fmt::format("'{}' reaches its rate with several frames at once, so feed it with submit or "
                    "map, not run.",
                    result.problem.streams[s].name));
  }
  if (found.was_cut_short) {
    remarks.emplace_back("Note: the search was cut short, so another run may give other plans");
  }
  for (const std::string& note : result.notes) remarks.push_back("Note: " + note);
  return remarks;
}

Rendering render_deployment(const DeploymentResult& result, const Path& folder) {
  const std::optional<Shortage>& shortage = result.found.shortage;
  const Path file = deployment_in(folder);
  Json document = {{"basis", basis_of(result)}};
  if (!shortage) document["deployment"] = file.string();
  for (int s = 0; s < isize(result.problem.streams); ++s) {
    Json entry = rate_and_deadline_json(result.problem.streams[s]);
    entry["plan"] = describe(result.found.plans[s], result.problem.table_of(s));
    if (!shortage) entry["file"] = (folder / stream_plan_file_name(s)).string();
    document["streams"].push_back(std::move(entry));
  }
  add_figures(result, document);
  document["minimised"] = result.found.minimises_energy ? "energy" : "cpu";
  if (shortage) document["shortage"] = shortage_json(result, *shortage);
  document["notes"] = result.notes;
  document["cut_short"] = result.found.was_cut_short;

  std::string text =
      fmt::format("{}, {}\n\n{}\n{}\n", counted(isize(result.problem.streams), "stream"),
                  basis_of(result), to_text(table_of(result)), fmt::join(remarks_on(result), "\n"));
  if (!shortage)
    text += fmt::format("\nThe deployment and report.html are in {}\n", folder.string());
  if (!shortage && result.measured) {
    std::string next = "parapipe bench " + shell_word(file);
    for (const std::string& flag : result.flags) next += " " + shell_word(flag);
    document["next"] = next;
    text += fmt::format("Next:\n  {}\n", next);
  }
  return {std::move(document), std::move(text), table_of(result)};
}

std::string failure_of(const DeploymentResult& result) {
  const std::optional<Shortage>& shortage = result.found.shortage;
  if (!shortage) return "";
  return fmt::format("the workload does not fit: {}. {}", what_is_short(result, *shortage),
                     what_would_fit(result.problem.streams, shortage->fitting));
}

Rendering render_deployment_bench(const Workload& streams, const DeploymentMeasurement& measured,
                                  std::optional<double> power_w) {
  Json document = {{"basis", "measured"}};
  Table table = {{"stream", "frames", "frames/s", "deadline ms", "p50 ms", "p95 ms", "p99 ms",
                  "missed", "dropped", "on time", "drift"}};
  for (int s = 0; s < isize(streams); ++s) {
    const StreamMeasurement& figures = measured.streams[s];
    Json entry = {{"name", streams[s].name}};
    if (streams[s].fps > 0) entry["rate"] = tidy(streams[s].fps);
    if (streams[s].deadline_ms) entry["deadline_ms"] = *streams[s].deadline_ms;
    entry.update(stream_measurement_json(figures));
    document["streams"].push_back(std::move(entry));

    const bool has_p99 = figures.frames - figures.dropped >= Measurement::kFramesForP99;
    table.push_back({streams[s].name, std::to_string(figures.frames), figure(figures.fps),
                     deadline_cell(streams[s]), figure(figures.p50_ms), figure(figures.p95_ms),
                     has_p99 ? figure(figures.p99_ms) : "-",
                     std::to_string(figures.missed_deadlines), std::to_string(figures.dropped),
                     percentage(figures.on_time()), drift_cell(figures.drift)});
  }
  document.update(chip_measurement_json(measured));
  if (power_w) document["power_w"] = shortened(*power_w);

  const std::string text =
      fmt::format("{} for {:.3g} s, measured\n\n{}\nLoads: {}.\nCPU time: {:.3g} cores.{}\n",
                  counted(isize(streams), "stream"), measured.seconds, to_text(table),
                  loads_text(measured.unit_names, measured.loads), measured.cpu_cores,
                  power_w ? fmt::format(" Power: {:.3g} W.", *power_w) : "");
  return {std::move(document), text, std::move(table)};
}

}  // namespace parapipe
