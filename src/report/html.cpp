// A page is drawn in the browser by the scripts in page/, from the JSON that is made here.
#include "report/html.h"

#include <map>
#include <ranges>

#include "base/json_writer.h"
#include "base/stats.h"
#include "report/deployment.h"
#include "report/front.h"

namespace parapipe {
namespace {

constexpr std::string_view kBeforeData = R"(<script type="application/json" id="data">)";

Json timeline_json(const LaneTimeline& lane) {
  constexpr int kDigits = 5;

  Json tasks = Json::array();
  for (const Task& task : lane.tasks) {
    tasks.push_back({{"processor", task.processor}, {"operators", task.operators}});
  }

  Json runs = Json::array();
  for (const TaskTime& run : lane.runs) {
    runs.push_back(
        {run.frame, run.task, rounded(run.start_ms, kDigits), rounded(run.end_ms, kDigits)});
  }
  return {{"tasks", std::move(tasks)}, {"runs", std::move(runs)}};
}

/// "at" and "predicted" are points of the plot, each a latency and a frame rate. With
/// "energy", the plan is also in the plot by energy.
Json plotted_plan_json(const ScoredPlan& scored) {
  const Prediction figures = scored.figures();
  Json object = {{"name", scored.name},
                 {"baseline", scored.baseline},
                 {"at", {figures.latency_ms, figures.fps}}};
  if (!scored.plan) return object;

  const Prediction& predicted = scored.plan->predicted;
  if (scored.measured) object["predicted"] = {predicted.latency_ms, predicted.fps};

  if (predicted.energy_mj) object["energy"] = energy_to_compare(predicted);
  if (!scored.plan->clocks.empty()) object["clocks"] = describe(scored.plan->clocks);

  const PlanAnalysis& analysis = scored.analysis.value();
  object["clock_commands"] = analysis.clock_commands;
  object["bottleneck"] = analysis.bottleneck;
  for (const LaneTimeline& lane : analysis.timelines)
    object["lanes"].push_back(timeline_json(lane));
  return object;
}

Json graph_json(const TuneResult& result) {
  const CostTable& table = result.table;

  // The order is empty for a graph that is too large to draw, and otherwise has every operator.
  Json operators = Json::array();
  for (int op = 0; op < isize(result.drawing_order); ++op) {
    std::vector<int> after;
    for (const Arc& arc : table.dag.predecessors(op)) after.push_back(arc.node);
    const double best_ms = std::ranges::min(table.ms[op]);
    operators.push_back(
        {{"name", table.operator_names[op]}, {"after", after}, {"ms", rounded(best_ms, 3)}});
  }
  return {{"operators", operators}, {"order", result.drawing_order}};
}

Json page_data(const TuneResult& result, const Path& folder) {
  const CostTable& table = result.table;
  Json data = {{"title", table.name.empty() ? "parapipe" : table.name},
               {"basis", basis_of(result)},
               {"costs", predicted_from(table.origin)},
               {"table", table_of(result)},
               {"remarks", remarks_on(result)},
               {"rate", result.rate_fps},
               {"units", table.unit_names},
               {"graph", graph_json(result)}};
  for (int p = 0; p < table.processor_count(); ++p) {
    data["processors"].push_back({{"name", table.processors[p].name}, {"units", table.units[p]}});
  }

  // The plans are in the order of the table's rows.
  for (int i = 0; i < isize(result.front); ++i) {
    Json& plan = data["plans"].emplace_back(plotted_plan_json(result.front[i]));
    plan["command"] = run_command_for(result, folder / plan_file_name(i));
  }
  for (const ScoredPlan& other : result.others) data["plans"].push_back(plotted_plan_json(other));
  return data;
}

/// Escapes each '<', so that no name from a model can end the script element that holds the JSON.
std::string embeddable_text(const Json& data) {
  std::string text;
  for (const char character : data.dump(-1, ' ', false, Json::error_handler_t::replace)) {
    if (character == '<') {
      text += "\\u003c";
    } else {
      text += character;
    }
  }
  return text;
}

Json page_data(const DeploymentResult& result) {
  constexpr int kMostDrawnRuns = 6000;
  constexpr int kDigits = 6;
  const std::vector<std::string>& unit_names = result.found.unit_names;
  Json data = {{"basis", basis_of(result)},
               {"costs", predicted_from(result.problem.table_of(0).origin)},
               {"table", table_of(result)},
               {"remarks", remarks_on(result)},
               {"units", unit_names}};
  for (const StreamSpec& stream : result.problem.streams) data["streams"].push_back(stream.name);

  for (const auto& [stream, lane, time] :
       result.found.forecast.timeline | std::views::take(kMostDrawnRuns)) {
    const int p = result.found.plans[stream].lanes[lane].tasks[time.task].processor;
    const Processor& processor = result.problem.table_of(stream).processors[p];
    Json run = {{"stream", stream},
                {"processor", processor.name},
                {"frame", time.frame},
                {"start", rounded(time.start_ms, kDigits)},
                {"end", rounded(time.end_ms, kDigits)}};
    for (const std::string& unit : processor.units)
      run["units"].push_back(index_of(unit_names, unit));
    data["runs"].push_back(std::move(run));
  }
  return data;
}

/// `name` is that of the page's own two files in page/.
std::string page_html(const std::string& name, const Json& data) {
  // The build makes this list from the files in page/.
  const std::map<std::string, const char*> page_files = {
#include "report_page.inc"
  };
  return fmt::format("{}<style>\n{}</style>\n{}{}</script>\n<script>\n{}\n{}</script>\n</html>\n",
                     page_files.at(name + ".html"), page_files.at("report.css"), kBeforeData,
                     embeddable_text(data), page_files.at("drawing.js"),
                     page_files.at(name + ".js"));
}

}  // namespace

std::string report_html(const TuneResult& result, const Path& folder) {
  return page_html("report", page_data(result, folder));
}

std::string report_html(const DeploymentResult& result) {
  return page_html("deployment", page_data(result));
}

Json summary_in_report(std::string_view html) {
  const size_t at = html.find(kBeforeData);
  if (at == std::string_view::npos) return {};
  html.remove_prefix(at + kBeforeData.size());

  const Json data =
      Json::parse(html.substr(0, html.find('<')), nullptr, /*allow_exceptions=*/false);
  if (!data.contains("table") || !data.contains("remarks")) return {};
  return {{"table", data["table"]}, {"remarks", data["remarks"]}};
}

}  // namespace parapipe
