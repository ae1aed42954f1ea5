#include "report/folder.h"

#include "formats/cost_table_file.h"
#include "formats/plan_file.h"
#include "report/front.h"
#include "report/html.h"

namespace parapipe {
namespace {

std::string plan_file_text(const ScoredPlan& scored, const CostTable& table) {
  Json document = plan_json(scored.plan.value(), table);
  if (scored.measured) document["measured"] = measurement_json(*scored.measured);
  return to_text(document);
}

void remove_stale_plans(const TuneResult& result, const Path& folder) {
  constexpr int kMostNumberedPlans = 99;
  std::error_code absent;
  for (int i = isize(result.front); i < kMostNumberedPlans; ++i) {
    std::filesystem::remove(folder / plan_file_name(i), absent);
  }

  const auto is_energy_end = [](const ScoredPlan& scored) {
    return contains(scored.ends, "energy");
  };
  if (std::ranges::none_of(result.front, is_energy_end)) {
    std::filesystem::remove(folder / "energy.json", absent);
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

}  // namespace parapipe
