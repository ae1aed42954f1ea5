#include "tuner/planning.h"

#include "formats/validate.h"
#include "planner/search.h"
#include "schedule/simulate.h"

namespace parapipe {

Entry entry_for(Plan plan, const CostTable& table, std::string baseline) {
  ensure(!find_fault(plan, table), "a plan of ours is valid");
  plan.predicted = predict(table, plan);
  std::string name = describe(plan, table);
  return {std::move(name), std::move(plan), std::nullopt, std::move(baseline)};
}

std::vector<Entry> plain_baselines(const CostTable& table) {
  std::vector<Lane> lanes;
  for (int p = 0; p < table.processor_count(); ++p) {
    if (table.units[p].size() == 1 && table.can_run_all({p}))
      lanes.push_back(uncut_lane(table.dag, p));
  }
  if (lanes.empty()) return {};
  std::ranges::stable_sort(
      lanes, {}, [&](const Lane& lane) { return task_duration_ms(table, lane.tasks[0]); });
  Plan replicas;
  UnitSet taken;
  for (const Lane& lane : lanes) {
    if ((units_of(lane, table) & taken).none()) replicas.lanes.push_back(lane);
    taken |= units_of(lane, table);
  }
  std::vector<Entry> baselines = {entry_for({{lanes.front()}}, table, "best single processor")};
  if (replicas.lanes.size() > 1)
    baselines.push_back(entry_for(replicas, table, "a replica on each"));
  return baselines;
}

Findings find_plans(CostTable table, const SearchOptions& options) {
  Findings findings{.table = std::move(table)};
  findings.others = plain_baselines(findings.table);
  SearchResult found = search(findings.table, options);
  for (Plan& plan : found.front)
    findings.front.push_back({describe(plan, findings.table), std::move(plan)});
  if (found.nearest) {
    findings.misses = options.limits.misses(found.nearest->predicted);
    findings.nearest = Entry{describe(*found.nearest, findings.table), std::move(found.nearest)};
  }
  findings.bounds = found.bounds;
  findings.solves = std::move(found.solves);
  findings.notes = std::move(found.notes);
  return findings;
}

}  // namespace parapipe
