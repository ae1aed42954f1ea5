#include "report/folder.h"

#include "plan/cost_table_file.h"
#include "plan/plan_file.h"
#include "report/html.h"

namespace parapipe {
namespace {

Json entry_json(const Entry& entry) {
  Json object = {{"name", entry.name}};
  if (!entry.baseline.empty()) object["baseline"] = entry.baseline;
  if (entry.plan) object["predicted"] = prediction_json(entry.plan->predicted);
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
  files.add(folder / "report.html", report_html(findings));
  if (with_costs) files.add(folder / "costs.json", cost_table_text(findings.table));
  files.commit();

  constexpr int kMostNumbered = 99;
  std::error_code absent;
  for (int i = isize(findings.front); i < kMostNumbered; ++i) {
    std::filesystem::remove(folder / plan_file_name(i), absent);
  }
  if (findings.ends().energy == kNone) std::filesystem::remove(folder / "energy.json", absent);
}

Json findings_json(const Findings& findings, const Path& folder) {
  Json document = {
      {"name", findings.table.name}, {"basis", basis(findings)}, {"plans", Json::array()}};
  for (int i = 0; i < isize(findings.front); ++i) {
    Json object = {{"file", (folder / plan_file_name(i)).string()}};
    object.update(entry_json(findings.front[i]));
    for (const std::string& end : findings.ends_at(i)) document[end] = object;
    document["plans"].push_back(std::move(object));
  }
  if (findings.nearest) {
    document["nearest"] = entry_json(*findings.nearest);
    document["nearest"]["misses"] = findings.misses;
  }
  document["others"] = Json::array();
  for (const Entry& entry : findings.others) document["others"].push_back(entry_json(entry));
  document["notes"] = findings.notes;
  return document;
}

}  // namespace parapipe
