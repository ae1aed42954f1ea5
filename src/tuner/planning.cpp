#include "tuner/planning.h"

#include <map>

#include "base/stats.h"
#include "formats/cost_table_file.h"
#include "formats/exclusion.h"
#include "formats/validate.h"
#include "planner/fallback.h"
#include "planner/search.h"
#include "schedule/simulate.h"

namespace parapipe {
namespace {

/// A lane that runs the uncut model, for each core or accelerator that can run every operator.
/// The quickest comes first.
std::vector<Lane> single_unit_lanes(const CostTable& table) {
  Lane lane = uncut_lane(table.dag, 0);
  std::multimap<double, Lane> by_duration_ms;
  for (int processor = 0; processor < table.processor_count(); ++processor) {
    if (is_team(table.processors[processor]) || !table.can_run_all({processor})) continue;
    lane.tasks.front().processor = processor;
    by_duration_ms.emplace(task_duration_ms(table, lane.tasks.front()), lane);
  }

  std::vector<Lane> lanes;
  lanes.reserve(by_duration_ms.size());
  for (auto& [duration_ms, uncut] : by_duration_ms) lanes.push_back(std::move(uncut));
  return lanes;
}

/// What users have without parapipe, as far as plans can express it: the model on the best single
/// core or accelerator, on each accelerator with the rest falling back, and a replica on each unit.
std::vector<ScoredPlan> baseline_plans(const CostTable& table) {
  const std::vector<Lane> lanes = single_unit_lanes(table);
  std::vector<ScoredPlan> baselines;
  if (!lanes.empty()) {
    baselines.push_back(scored_plan({{lanes.front()}}, table, "best single processor"));
  }
  for (const Lane& lane : fallback_lanes(table)) {
    baselines.push_back(scored_plan({{lane}}, table, kUsualFallback));
  }

  // Several engines may offer the same unit, and its replica uses the quickest of them.
  Plan replicas;
  UnitSet taken;
  for (const Lane& lane : lanes) {
    const UnitSet needed = units_of(lane, table);
    if ((needed & taken).none()) replicas.lanes.push_back(lane);
    taken |= needed;
  }
  if (replicas.lanes.size() > 1) {
    baselines.push_back(scored_plan(replicas, table, "a replica on each"));
  }
  return baselines;
}

/// For a plan that the search has predicted already.
ScoredPlan named_after_its_shape(Plan plan, const CostTable& table) {
  std::string name = describe(plan, table);
  return {.name = std::move(name), .plan = std::move(plan)};
}

}  // namespace

ScoredPlan scored_plan(Plan plan, const CostTable& table, std::string baseline) {
  ensure(!find_fault(plan, table), "a plan of ours is valid");
  plan.predicted = predict(table, plan);

  ScoredPlan scored = named_after_its_shape(std::move(plan), table);
  scored.baseline = std::move(baseline);
  return scored;
}

TuneResult find_plans(CostTable table, const SearchOptions& options) {
  TuneResult result{.table = std::move(table), .rate_fps = options.limits.min_fps};
  result.others = baseline_plans(result.table);
  for (ScoredPlan& baseline : result.others) {
    add_energy_at_rate(options.limits.min_fps, baseline.plan.value().predicted);
  }

  SearchResult found = search(result.table, options);
  for (Plan& plan : found.front) {
    result.front.push_back(named_after_its_shape(std::move(plan), result.table));
  }
  if (found.nearest) {
    result.misses = options.limits.misses(found.nearest->predicted);
    result.nearest = named_after_its_shape(std::move(*found.nearest), result.table);
  }

  result.bounds = found.bounds;
  result.solves = std::move(found.solves);
  result.notes = std::move(found.notes);
  result.was_cut_short = found.was_cut_short;
  return result;
}

TuneResult plan_from_costs(CostTable table, const SearchOptions& options) {
  return analyse(find_plans(std::move(table), options));
}

TuneResult plan_from_file(const Path& costs, SearchOptions options,
                          const std::vector<std::string>& excluded,
                          const std::vector<std::string>& engines) {
  const auto say_needed = [&](double needed_ms) {
    options.progress(
        "this cost table needs about {:g} s to be read and given its first plans, which is over "
        "the time limit of {:g} s",
        rounded(needed_ms / 1000, 2), options.time_limit_s);
  };

  // Commas count the values closely enough, whatever the file's layout and the length of its names.
  const double began_ms = now_ms();
  std::string text = read_file(costs, kLargestJsonBytes);
  const auto values = static_cast<double>(std::ranges::count(text, ','));
  const WorkPrices& prices = options.settings.prices_ns;
  options.reading_ms = values * prices.reading_value / 1e6;
  const double least_ms = values * prices.least_planning_value / 1e6;
  const bool is_too_large = least_ms > 1000 * options.time_limit_s;
  if (is_too_large) say_needed(least_ms);

  CostTable table = read_cost_table(JsonValue::parse(std::move(text), costs.string()));
  require_known_names(excluded, table.processors, engines);
  withdraw_excluded(excluded, table);

  // The time that reading took shows whether this machine is slower than the prices assume.
  const double reading_ms = now_ms() - began_ms;
  const double needed_ms = reading_ms * prices.least_planning_value / prices.reading_value;
  if (!is_too_large && needed_ms > 1000 * options.time_limit_s) say_needed(needed_ms);
  return plan_from_costs(std::move(table), options);
}

}  // namespace parapipe
