#include "planner/finishing.h"

#include <stdexcept>
#include <utility>

#include "base/text.h"
#include "formats/validate.h"
#include "planner/front.h"

namespace parapipe {
namespace {

struct FinishedFront {
  /// The Pareto front of the plans that meet the limits, by rising latency.
  std::vector<Plan> plans;
  /// If there are none: the plan that misses the limits by least.
  std::optional<Plan> nearest;
  /// How many plans of the front there was no time to finish. Its ends are always finished.
  int left_out = 0;
};

double finishing_ms(const CostTable& table, int lanes, int tasks, const SearchSettings& settings) {
  const WorkPrices& prices = settings.prices_ns;
  return (prices.finishing_lane * lanes * graph_size(table) + prices.finishing_task * tasks) / 1e6;
}

double finishing_ms(const CostTable& table, const PlanSketch& sketch,
                    const SearchContext& context) {
  double ms = 0;
  for (const ScoredLane* scored : sketch.lanes) {
    ms += finishing_ms(table, 1, isize(scored->lane.tasks), context.settings());
    for (const Split& split : scored->lane.splits) {
      ms += context.price_ms(&WorkPrices::finishing_part, isize(split.parts));
    }
    // The analysis simulates replicas again, to find the slowest.
    if (sketch.lanes.size() > 1) {
      ms += context.price_ms(&WorkPrices::simulated_job, scored->score.simulated_jobs);
    }
  }
  return ms;
}

/// The Pareto front of the plans or sketches that meet the limits.
template <typename Item>
std::vector<Item> front_within_limits(std::vector<Item> items, const SearchOptions& options) {
  std::erase_if(items, [&](const Item& item) { return options.limits.excess(item.predicted) > 0; });
  return pick(items, pareto_front(predictions_of(items), options.settings.front.margin));
}

/// Finishes the ends of a front, and then the others that fit in the time, those that differ most
/// first. The plans keep the order of the sketches.
FinishedFront finish_what_fits(const CostTable& table, const std::vector<PlanSketch>& front,
                               const SearchOptions& options, const SearchContext& context) {
  const FrontSettings& settings = options.settings.front;
  const double share_ms = 1000 * options.time_limit_s * options.settings.shares.finishing;
  const double most_work_ms = std::max(share_ms, settings.least_finishing_ms);
  // This is no Deadline, because an interrupt must not take away the least time.
  const double end_ms =
      now_ms() + std::max(options.deadline.remaining_ms(), settings.least_finishing_ms);

  const std::vector<Prediction> points = predictions_of(front);
  const FrontEnds ends = front_ends(points);
  std::vector<Plan> plans(front.size());
  double work_ms = 0;
  int left_out = 0;
  for (const int i : most_different(points, settings.most_plans)) {
    const bool is_end = i == ends.latency || i == ends.throughput || i == ends.energy;
    // Most of a plan's work comes after the search, so all of it so far counts as still to be done.
    const double with_it_ms = work_ms + finishing_ms(table, front[i], context);
    if (!is_end && (with_it_ms > most_work_ms || now_ms() + with_it_ms > end_ms)) {
      if (with_it_ms <= most_work_ms) context.note_cut_short();
      ++left_out;
      continue;
    }
    plans[i] = finished_plan(table, front[i], options.limits);
    work_ms = with_it_ms;
  }

  std::erase_if(plans, [](const Plan& plan) { return plan.lanes.empty(); });
  return {.plans = std::move(plans), .left_out = left_out};
}

// The front is not known yet. At worst, a plan has a replica on each unit, or a task for each
// operator. The ends and the baselines are about two of each, and are finished in any case.
double finishing_reserve_ms(const CostTable& table, const SearchOptions& options) {
  const SearchSettings& settings = options.settings;
  const double plan_ms = finishing_ms(table, table.unit_count(), table.operator_count(), settings);
  const double share_ms = settings.shares.finishing * options.deadline.remaining_ms();
  return std::max(2 * plan_ms, std::min(settings.front.most_plans * plan_ms, share_ms));
}

FinishedFront finish_front(const CostTable& table, std::vector<PlanSketch> sketches,
                           const SearchOptions& options, const SearchContext& context) {
  const auto excess = [&](const auto& item) { return options.limits.excess(item.predicted); };
  const PlanSketch nearest = std::ranges::min(sketches, {}, excess);

  // A full simulation of every plan would take too long. So the quick figures choose which plans
  // get one, and the full figures then decide.
  sketches = front_within_limits(std::move(sketches), options);
  if (!sketches.empty()) {
    FinishedFront finished = finish_what_fits(table, sketches, options, context);
    finished.plans = front_within_limits(std::move(finished.plans), options);
    if (!finished.plans.empty()) return finished;
  }

  Plan plan = finished_plan(table, nearest, options.limits);
  if (excess(plan) > 0) return {.nearest = std::move(plan)};
  return {.plans = {std::move(plan)}};  // only its quick figures missed the limits
}

}  // namespace

SearchContext context_for(const CostTable& table, const SearchOptions& options) {
  const BudgetShares& shares = options.settings.shares;
  const double limit_ms = 1000 * options.time_limit_s;
  const double lost_ms = std::max(0.0, options.reading_ms - shares.free_reading * limit_ms);
  const double work_ms = std::max(0.0, limit_ms - lost_ms) * shares.work_of_time_limit;

  const Deadline& deadline = options.deadline;
  const double usable_ms = deadline.remaining_ms() - finishing_reserve_ms(table, options);
  return {options.settings, options.seed, work_ms,
          deadline.share(shares.clock_of_time_limit).within_ms(usable_ms)};
}

Plan finished_plan(const CostTable& table, const PlanSketch& sketch, const Limits& limits) {
  Plan plan{.clocks = sketch.clocks};
  for (const ScoredLane* scored : sketch.lanes) plan.lanes.push_back(scored->lane);
  if (const auto fault = find_fault(plan, table)) {
    throw std::logic_error("internal error, the search made a bad plan: " + fault->problem);
  }

  if (plan.clocks.empty()) {
    std::vector<LaneScore> scores;
    scores.reserve(sketch.lanes.size());
    for (const ScoredLane* scored : sketch.lanes) {
      scores.push_back(scored->score.is_final ? scored->score : score_lane(table, scored->lane));
    }
    plan.predicted = predict(table, plan, scores);
  } else {
    plan.predicted = predict(table, plan);
  }
  add_energy_at_rate(limits.min_fps, plan.predicted);
  return plan;
}

void finish_search(const CostTable& table, std::vector<PlanSketch> sketches,
                   const SearchOptions& options, const SearchContext& context,
                   SearchResult& found) {
  for (PlanSketch& sketch : sketches) add_energy_at_rate(options.limits.min_fps, sketch.predicted);
  auto [plans, nearest, left_out] = finish_front(table, std::move(sketches), options, context);

  if (is_hybrid_mode(options.mode) && !plans.empty()) {
    const FrontEnds ends = front_ends(predictions_of(plans));
    plans = {plans[options.mode == Mode::kHybridLatency ? ends.latency : ends.throughput]};
  } else if (left_out > 0) {
    found.notes.push_back(
        fmt::format("the time limit was too short to finish {} between the ends of the front",
                    counted(left_out, "more plan")));
  }
  found.front = std::move(plans);
  found.nearest = std::move(nearest);

  found.was_cut_short = context.was_cut_short();
  if (!found.was_cut_short) return;
  const char* cause = interrupt_requested() ? "an interrupt" : "the time limit";
  intern(found.notes,
         fmt::format("{} cut the search short, so another run may give other plans", cause));
}

}  // namespace parapipe
