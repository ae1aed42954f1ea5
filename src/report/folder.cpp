#include "report/folder.h"

#include "formats/cost_table_file.h"
#include "formats/plan_file.h"
#include "report/deployment.h"
#include "report/front.h"
#include "report/html.h"
#include "report/verdict.h"

namespace parapipe {
namespace {

std::string plan_file_text(const ScoredPlan& scored, const CostTable& table) {
  Json document = plan_json(scored.plan.value(), table);
  if (scored.measured) document["measured"] = measurement_json(*scored.measured);
  return to_text(document);
}

/// A file of the user's may have the name of one of ours, as a log called energy.json would. Only
/// plans that a search has written have predicted figures. Returns whether it removed the file.
bool remove_if_ours(const Path& file) {
  try {
    const JsonValue document = JsonValue::read(file);
    if (document.text_or("format", "") != "parapipe-plan" || !document.find("predicted"))
      return false;
  } catch (const InputError&) {
    return false;
  }
  std::error_code ignored;
  return std::filesystem::remove(file, ignored);
}

void remove_stale_plans(const TuneResult& result, const Path& folder) {
  // A search numbers its plans without a gap, so one beyond a gap is the user's copy.
  int next = isize(result.front);
  while (remove_if_ours(folder / plan_file_name(next))) ++next;

  const auto is_energy_end = [](const ScoredPlan& scored) {
    return contains(scored.ends, "energy");
  };
  if (std::ranges::none_of(result.front, is_energy_end)) {
    remove_if_ours(folder / "energy.json");
  }
}

}  // namespace

void write_folder(const TuneResult& result, const Path& folder, bool with_costs) {
  if (result.front.empty()) return;

  OutputFiles files;
  for (int i = 0; i < isize(result.front); ++i) {
    const std::string text = plan_file_text(result.front[i], result.table);
    files.add(folder / plan_file_name(i), text);
    for (const std::string& end : result.front[i].ends) files.add(folder / (end + ".json"), text);
  }
  files.add(folder / "report.html", report_html(result, folder));
  if (with_costs) files.add(folder / "costs.json", cost_table_text(result.table));
  files.commit();

  remove_stale_plans(result, folder);
}

void write_verdict(const TuneResult& result, const Path& folder) {
  write_file(folder / "verdict.json", to_text(verdict_json(result.gain)));
}

std::vector<Path> write_folder(const DeploymentResult& result, const Path& folder,
                               bool with_costs) {
  if (result.found.shortage) return {};

  OutputFiles files;
  std::vector<Path> written;
  const auto add = [&](const Path& file, const std::string& text) {
    files.add(file, text);
    written.push_back(file);
  };

  Workload streams = result.problem.streams;
  for (int s = 0; s < isize(streams); ++s) {
    const CostTable& table = result.problem.table_of(s);
    streams[s].plan = folder / stream_plan_file_name(s);
    add(streams[s].plan, to_text(plan_json(result.found.plans[s], table)));
    const Path costs = folder / stream_costs_file_name(result.problem, s);
    if (with_costs && !contains(written, costs)) add(costs, cost_table_text(table));
  }

  Json document = deployment_json(streams, folder);
  add_figures(result, document);
  add(deployment_in(folder), to_text(document));
  add(folder / "report.html", report_html(result));
  files.commit();
  return written;
}

}  // namespace parapipe
