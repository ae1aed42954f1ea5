// The page is drawn by page/report.js, from the JSON that is made here.
#include "report/html.h"

#include <map>

#include "base/json_writer.h"
#include "base/stats.h"
#include "formats/parts.h"
#include "report/table.h"
#include "schedule/bottleneck.h"
#include "schedule/simulate.h"

namespace parapipe {
namespace {

/// A larger graph, or a longer timeline, is left out: it would be slow and say little.
constexpr int kMostDrawn = 6000;
constexpr int kDigits = 5;

Json lane_json(const CostTable& whole, const Lane& lane) {
  const CostTable table = with_parts(whole, lane);
  const std::vector<int> behind = operators_behind(whole.operator_count(), lane.splits);
  Json tasks = Json::array();
  for (const Task& task : lane.tasks) {
    std::vector<int> operators = task.operators;
    for (int& op : operators) op = behind[op];
    tasks.push_back({{"processor", task.processor}, {"operators", operators}});
  }
  // One frame says all of a lane that takes one at a time; a pipeline must be seen to fill.
  const int wanted = lane.frames_in_flight == 1 ? 1 : std::min(lane.frames_in_flight + 1, 6);
  std::vector<TaskTime> times = timeline(table, lane, wanted);
  times.resize(std::min(isize(times), kMostDrawn));
  Json runs = Json::array();
  for (const TaskTime& run : times) {
    runs.push_back(
        {run.frame, run.task, rounded(run.start_ms, kDigits), rounded(run.end_ms, kDigits)});
  }
  return {{"tasks", std::move(tasks)}, {"runs", std::move(runs)}};
}

Json page_entry_json(const Entry& entry, const Findings& findings) {
  const Prediction figures = entry.figures();
  Json object = {{"name", entry.name},
                 {"baseline", entry.baseline},
                 {"at", {figures.latency_ms, figures.fps}}};
  if (!entry.plan) return object;
  if (entry.measured)
    object["predicted"] = {entry.plan->predicted.latency_ms, entry.plan->predicted.fps};
  object["bottleneck"] = bottleneck(findings.table, *entry.plan);
  if (findings.table.operator_count() > kMostDrawn) return object;
  for (const Lane& lane : entry.plan->lanes)
    object["lanes"].push_back(lane_json(findings.table, lane));
  return object;
}

Json graph_json(const CostTable& table) {
  Json operators = Json::array();
  for (int op = 0; op < table.operator_count() && table.operator_count() <= kMostDrawn; ++op) {
    std::vector<int> after;
    for (const Arc& arc : table.dag.predecessors(op)) after.push_back(arc.node);
    operators.push_back({{"name", table.operator_names[op]},
                         {"after", after},
                         {"ms", rounded(std::ranges::min(table.ms[op]), 3)}});
  }
  return {{"operators", operators},
          {"order", operators.empty() ? std::vector<int>{} : topological_order(table.dag)}};
}

}  // namespace

std::string report_html(const Findings& findings, const Path& folder) {
  static const std::map<std::string, const char*> parts = {
#include "report_page.inc"
  };
  const CostTable& table = findings.table;
  Json data = {{"title", table.name.empty() ? "parapipe" : table.name},
               {"basis", basis(findings)},
               {"costs", predicted_from(table.origin)},
               {"table", table_of(findings)},
               {"remarks", remarks_on(findings)},
               {"units", table.unit_names},
               {"graph", graph_json(table)}};
  for (int p = 0; p < table.processor_count(); ++p) {
    data["processors"].push_back({{"name", table.processors[p].name}, {"units", table.units[p]}});
  }
  for (int i = 0; i < isize(findings.front); ++i) {
    Json& entry = data["plans"].emplace_back(page_entry_json(findings.front[i], findings));
    entry["command"] = run_command_for(findings, folder / plan_file_name(i));
  }
  for (const Entry& entry : findings.others)
    data["plans"].push_back(page_entry_json(entry, findings));

  std::string safe;  // no name may end the script element
  for (const char c : data.dump(-1, ' ', false, Json::error_handler_t::replace)) {
    c == '<' ? safe += "\\u003c" : safe += c;
  }
  return fmt::format(
      "{}<style>\n{}</style>\n<script type=\"application/json\" "
      "id=\"data\">{}</script>\n<script>\n{}</script>\n</html>\n",
      parts.at("report.html"), parts.at("report.css"), safe, parts.at("report.js"));
}

}  // namespace parapipe
