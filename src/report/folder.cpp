#include "report/folder.h"

#include "formats/cost_table_file.h"
#include "formats/plan_file.h"
#include "report/html.h"
#include "schedule/bottleneck.h"

namespace parapipe {
namespace {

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

Json entry_json(const Entry& entry, const Findings& findings) {
  Json object = {{"name", entry.name}};
  if (!entry.baseline.empty()) object["baseline"] = entry.baseline;
  if (entry.plan) {
    const Gaps gaps = gaps_of(entry.plan->predicted, findings.bounds);
    object["predicted"] = prediction_json(entry.plan->predicted);
    object["gap"] = {{"latency", rounded(gaps.latency, 4)}, {"period", rounded(gaps.period, 4)}};
    object["bottleneck"] = bottleneck(findings.table, *entry.plan);
  }
  if (entry.measured) object["measured"] = measurement_json(*entry.measured);
  return object;
}

}  // namespace

void write_findings(const Findings& findings, const Path& folder, bool with_costs) {
  OutputFiles files;
  for (int i = 0; i < isize(findings.front); ++i) {
    const Entry& entry = findings.front[i];
    Json document = plan_json(entry.plan.value(), findings.table);
    if (entry.measured) document["measured"] = measurement_json(*entry.measured);
    const std::string text = to_text(document);
    files.add(folder / plan_file_name(i), text);
    for (const std::string& end : findings.ends_at(i)) files.add(folder / (end + ".json"), text);
  }
  files.add(folder / "report.html", report_html(findings, folder));
  if (with_costs) files.add(folder / "costs.json", cost_table_text(findings.table));
  files.commit();

  constexpr int kMostNumbered = 99;
  std::error_code absent;
  for (int i = isize(findings.front); i < kMostNumbered; ++i) {
    std::filesystem::remove(folder / plan_file_name(i), absent);
  }
  if (findings.ends().energy == kNone) std::filesystem::remove(folder / "energy.json", absent);
}

Json estimate_json(const Prediction& predicted, const Origin& origin) {
  Json document = prediction_json(predicted);
  if (origin.source == "modelled") document["source"] = origin.source;
  if (!origin.energy.empty()) document["energy_source"] = origin.energy;
  return document;
}

Json findings_json(const Findings& findings, const Path& folder) {
  Json document = {
      {"name", findings.table.name}, {"basis", basis(findings)}, {"plans", Json::array()}};
  for (int i = 0; i < isize(findings.front); ++i) {
    Json object = {{"file", (folder / plan_file_name(i)).string()}};
    object.update(entry_json(findings.front[i], findings));
    for (const std::string& end : findings.ends_at(i)) document[end] = object;
    document["plans"].push_back(std::move(object));
  }
  if (findings.nearest) {
    document["nearest"] = entry_json(*findings.nearest, findings);
    document["nearest"]["misses"] = findings.misses;
  }
  document["others"] = Json::array();
  for (const Entry& entry : findings.others)
    document["others"].push_back(entry_json(entry, findings));
  document["bounds"] = {{"latency_ms", tidy(findings.bounds.latency_ms)},
                        {"period_ms", tidy(findings.bounds.period_ms)}};
  document["solves"] = Json::array();
  for (const Solve& solve : findings.solves) document["solves"].push_back(solve_json(solve));
  document["notes"] = findings.notes;
  return document;
}

}  // namespace parapipe
