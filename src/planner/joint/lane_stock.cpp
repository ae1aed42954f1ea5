#include "planner/joint/lane_stock.h"

#include "formats/validate.h"
#include "planner/engine_choice.h"
#include "planner/fallback.h"
#include "planner/groups.h"
#include "planner/joint/short_tasks.h"
#include "planner/mappers/mapper.h"

namespace parapipe {

LaneStock::LaneStock(const CostTable& table, const std::vector<Plan>& front,
                     std::vector<std::string>& unit_names, const SearchContext& context)
    : table_(table), unit_names_(unit_names), context_(context) {
  for (int p = 0; p < table.processor_count(); ++p) {
    if (table.can_run_all({p})) add(uncut_lane(table.dag, p));
  }
  for (const int p : one_for_each_unit_set(table)) {
    if (const std::optional<Lane> mixed = lane_of_best_engines(table, p)) add(*mixed);
  }
  for (const Lane& lane : fallback_lanes(table)) add_with_overlap(lane);

  for (const Plan& plan : front) {
    if (find_fault(plan, table)) continue;  // a processor has been withdrawn since
    front_.emplace_back();
    for (const Lane& lane : plan.lanes) front_.back().push_back(add(lane));
  }

  add_lanes_of_pairs();
  if (lanes_.empty()) add({1, map_quickly(table, Mapper::kAuto, context)});
}

int LaneStock::add(const Lane& lane) {
  const auto known = std::ranges::find(lanes_, lane, &CostedLane::lane);
  if (known != lanes_.end()) return static_cast<int>(known - lanes_.begin());

  const CostedLane& added = lanes_.emplace_back(table_, lane, unit_names_);
  context_.charge(&WorkPrices::costed_lane, graph_size(table_));
  context_.charge(&WorkPrices::simulated_job, added.alone.simulated_jobs);
  return size() - 1;
}

/// A lane whose processors take turns leaves each idle for a while, which a second frame can use.
void LaneStock::add_with_overlap(const Lane& lane) {
  add(lane);
  const bool has_few_tasks =
      isize(lane.tasks) <= context_.settings().workloads.most_tasks_to_overlap;
  if (!has_few_tasks || processors_of(lane.tasks).size() == 1) return;

  Lane pipeline{2, lane.tasks};
  for (int t = 0; t < isize(pipeline.tasks); ++t) pipeline.tasks[t].stage = t;
  add(pipeline);
}

void LaneStock::add_lanes_of_pairs() {
  const std::vector<int> groups = one_for_each_unit_set(table_);
  const bool are_few = isize(groups) <= context_.settings().workloads.most_groups_for_all_pairs;
  const std::vector<std::vector<int>> operators = singly(indices(table_.operator_count()));

  for (const int first : groups) {
    for (const int second : groups) {
      if (second <= first || table_.overlap(first, second)) continue;
      const bool has_accelerator =
          is_accelerator(table_.processors[first]) || is_accelerator(table_.processors[second]);
      if (!are_few && !has_accelerator) continue;

      const std::vector<int> processors =
          processors_within(table_, table_.unit_sets[first] | table_.unit_sets[second]);
      if (!table_.can_run_all(processors)) continue;
      if (context_.should_stop()) return;

      const CostTable pair = project(table_, operators, processors);
      add_with_overlap(
          {1, expand(map_quickly(pair, Mapper::kAuto, context_), operators, processors)});
    }
  }
}

const CostedLane& LaneStock::with_tasks_within(int lane, double most_ms) {
  constexpr double kScaleStep = 1.15;
  const CostedLane& whole = lanes_[lane];
  const double longest_ms =
      std::ranges::max_element(whole.tasks, {}, &CostedLane::TaskCosts::duration_ms)->duration_ms;
  most_ms = std::max(most_ms, whole.all_tasks_ms / context_.settings().workloads.most_cuts);
  if (longest_ms <= most_ms) return whole;

  const int step = static_cast<int>(std::floor(std::log(most_ms) / std::log(kScaleStep)));
  const std::pair key(lane, step);
  if (!cut_lanes_.contains(key)) {
    const Lane cut = with_short_tasks(table_, whole.lane, std::pow(kScaleStep, step));
    cut_lanes_.try_emplace(key, table_, cut, unit_names_);
    context_.charge(&WorkPrices::costed_lane, 2 * graph_size(table_));
    context_.charge(&WorkPrices::simulated_job, cut_lanes_.at(key).alone.simulated_jobs);
  }
  return cut_lanes_.at(key);
}

}  // namespace parapipe
