#include "report/comparison.h"

#include "formats/plan_file.h"
#include "report/front.h"

namespace parapipe {
namespace {

Json compared_plan_json(const ComparedPlan& row) {
  Json object = {{"mode", row.mode},
                 {"mapper", row.mapper.empty() ? Json() : Json(row.mapper)},
                 {"aim", row.aim},
                 {"search_s", rounded(row.search_s, 3)},
                 {"cut_short", row.was_cut_short}};
  if (row.best) {
    object.update({{"name", row.best->name}, {"predicted", prediction_json(row.best->figures())}});
  } else {
    object["problem"] = row.problem;
  }
  return object;
}

std::vector<std::string> compared_plan_cells(const ComparedPlan& row) {
  const Prediction figures = row.best ? row.best->figures() : Prediction{};
  return {row.mode,
          row.mapper.empty() ? "-" : row.mapper,
          row.aim,
          row.best ? figure(figures.latency_ms) : "-",
          row.best ? figure(figures.fps) : "-",
          figures.energy_mj ? figure(*figures.energy_mj) : "-",
          fmt::format("{:.2f}", row.search_s),
          row.was_cut_short ? "yes" : "no",
          row.best ? row.best->name : row.problem};
}

}  // namespace

Rendering render_comparison(const CostTable& table, const std::vector<ComparedPlan>& compared) {
  const std::string basis = predicted_from(table.origin);
  Json document = {{"name", table.name}, {"basis", basis}, {"searches", Json::array()}};
  Table rows = {{"mode", "mapper", "aim", "latency ms", "frames/s", "mJ/frame", "search s",
                 "cut short", "plan"}};
  for (const ComparedPlan& row : compared) {
    document["searches"].push_back(compared_plan_json(row));
    rows.push_back(compared_plan_cells(row));
  }

  std::string text = fmt::format(
      "{}{}{}\n\n{}\n`parapipe plan --mode M --mapper M` writes a search's plans, and `parapipe "
      "tune` measures them.\n",
      table.name, table.name.empty() ? "" : ", ", basis, to_text(rows));
  return {std::move(document), std::move(text), std::move(rows)};
}

}  // namespace parapipe
