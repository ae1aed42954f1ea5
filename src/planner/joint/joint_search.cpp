// The search first looks for any placement that meets every rate and deadline. It then raises the
// demand step by step, as far as the headroom that is wanted, and saves what it can there.
//
// If no placement is found, the same steps start from very low rates instead, and find the highest
// that fit.
#include "planner/joint/joint_search.h"

#include <functional>

#include "base/stats.h"
#include "formats/validate.h"
#include "planner/joint/placement.h"

namespace parapipe {
namespace {

/// At this fraction of the rates, no frame waits for an earlier one of its stream.
constexpr double kLowestRateScale = 1e-4;

/// The rates and deadlines that are suggested have so many digits, and this much to spare, so that
/// another search finds plans for them too.
constexpr int kSuggestedDigits = 3;
constexpr double kSuggestedMargin = 1.02;

/// A demand that grows with its argument.
using DemandAt = std::function<Demand(double)>;

class JointSearch {
 public:
  JointSearch(const JointProblem& problem, const SearchOptions& options, const Placer& placer,
              const SearchContext& context)
      : problem_(problem),
        limits_(options.limits),
        settings_(options.settings.workloads),
        placer_(placer),
        context_(context),
        placement_(placer.first_placement()) {}

  void run(JointResult& result) {
    const Demand asked{problem_.streams};
    bool fits = placer_.repair(placement_, asked, context_.share(settings_.share_of_a_leap));
    Workload fitting;
    if (!fits) {
      // Working up from low rates may yet find what the direct way has missed. If not, it gives a
      // balanced placement, which shows what is short better than one that gives up on a stream.
      Placement found = placement_;
      fitting = workload_that_fits(found);
      if (!fitting.empty()) placement_ = found;
      fits = placer_.meets(placement_, asked, context_);
    }

    if (fits) {
      const DemandAt slowed = [&](double slowdown) { return Demand{problem_.streams, slowdown}; };
      const double slowdown = raise(placement_, slowed, 1, 1 + problem_.headroom,
                                    context_.share(settings_.share_of_raising));
      placer_.economise(placement_, slowed(slowdown), context_);
      result.headroom = slowdown - 1;
    }

    result.forecast = placer_.forecast_of(placement_, asked, context_, /*with_timeline=*/true);
    for (const std::vector<const CostedLane*>& lanes : placer_.lanes_of(placement_)) {
      result.plans.push_back(plan_of(lanes));
    }
    if (!fits) result.shortage = shortage_in(result.forecast, std::move(fitting));
  }

 private:
  static Plan plan_of(const std::vector<const CostedLane*>& lanes) {
    const CostTable& table = *lanes.front()->table;
    Plan plan;
    for (const CostedLane* costs : lanes) plan.lanes.push_back(costs->lane);
    ensure(!find_fault(plan, table), "a stream's plan is valid");
    plan.predicted = predict(table, plan);
    return plan;
  }

  /// The steps that only refine an answer go on when the work is used up, but take larger strides
  /// once the time is.
  bool is_out_of_time() const {
    if (context_.deadline().passed()) context_.note_cut_short();
    return context_.deadline().passed();
  }

  /// The most that the placement meets as it is, by bisection. It must meet `low`.
  double most_that_is_met(const Placement& placement, const DemandAt& demand_at, double low,
                          double high) const {
    constexpr double kPrecision = 1.005;
    if (placer_.meets(placement, demand_at(high), context_)) return high;
    while (high > low * (is_out_of_time() ? 2 : kPrecision)) {
      const double middle = std::sqrt(low * high);
      (placer_.meets(placement, demand_at(middle), context_) ? low : high) = middle;
    }
    return low;
  }

  /// Changes a placement that meets the demand at `low` into one that meets as much as possible, up
  /// to `high`. Returns how much that is.
  double raise(Placement& placement, const DemandAt& demand_at, double low, double high,
               const SearchContext& budget) const {
    low = most_that_is_met(placement, demand_at, low, high);

    // Even if the whole of it is out of reach, the placement that comes nearest is a good start.
    for (double aim = high; low < high && !budget.should_stop();) {
      Placement changed = placement;
      const bool is_next_step = aim <= low * settings_.step;
      const double share = is_next_step ? settings_.share_of_a_step : settings_.share_of_a_leap;
      const bool is_met = placer_.repair(changed, demand_at(aim), budget.share(share));
      if (is_met || placer_.meets(changed, demand_at(low), budget)) {
        low = most_that_is_met(changed, demand_at, is_met ? aim : low, high);
        placement = std::move(changed);
      }
      if (!is_met && is_next_step) break;
      aim = std::min(high, low * settings_.step);
    }
    return low;
  }

  /// Leaves `placement` at one that meets the result.
  Workload workload_that_fits(Placement& placement) const {
    Workload streams = problem_.streams;
    const DemandAt scaled = [&](double scale) { return Demand{with_rates_scaled(streams, scale)}; };

    if (!placer_.repair(placement, scaled(kLowestRateScale),
                        context_.share(settings_.share_of_a_leap))) {
      // A longer deadline changes the order of the frames, so it may make another stream late.
      for (int round = 0; round < 4 * isize(streams); ++round) {
        if (round > 0 && is_out_of_time()) break;
        if (!lengthen_missed_deadlines(placement, scaled(kLowestRateScale), streams)) break;
      }
      if (!placer_.meets(placement, scaled(kLowestRateScale), context_)) return {};
    }

    double scale =
        raise(placement, scaled, kLowestRateScale, 1, context_.share(settings_.share_of_raising));
    if (scale == 1) return streams;

    Workload fitting;
    do {
      scale /= is_out_of_time() && !fitting.empty() ? 2 : kSuggestedMargin;
      fitting = streams;
      for (int s = 0; s < isize(streams); ++s) {
        set_rate(fitting, s, rounded(scale * streams[s].fps, kSuggestedDigits));
      }
    } while (scale > kLowestRateScale && !placer_.meets(placement, {fitting}, context_));

    // A stream that has no part in the shortage keeps its rate.
    for (int s = 0; s < isize(streams) && !is_out_of_time(); ++s) {
      Workload restored = fitting;
      set_rate(restored, s, streams[s].fps);
      if (placer_.meets(placement, {restored, kSuggestedMargin}, context_)) fitting = restored;
    }
    return fitting;
  }

  /// Returns whether there were any.
  bool lengthen_missed_deadlines(const Placement& placement, const Demand& demand,
                                 Workload& streams) const {
    const Forecast result = placer_.forecast_of(placement, demand, context_);
    bool has_any = false;
    for (int s = 0; s < isize(streams); ++s) {
      const double worst_ms = result.streams[s].worst_ms;
      if (worst_ms <= streams[s].deadline_ms.value_or(kInfinity)) continue;
      streams[s].deadline_ms = rounded(kSuggestedMargin * worst_ms, kSuggestedDigits);
      has_any = true;
    }
    return has_any;
  }

  /// Sets the rate of a stream that has frames of its own, and with it those of its followers.
  static void set_rate(Workload& streams, int stream, double fps) {
    if (streams[stream].follows != kNone) return;
    streams[stream].fps = fps;
    update_rates_of_followers(streams);
  }

  Shortage shortage_in(const Forecast& result, Workload fitting) const {
    const Assignment lanes = placer_.lanes_of(placement_);
    const auto busiest_unit = [&](int stream) {
      const bool has_rate = problem_.streams[stream].fps > 0;
      std::pair<double, int> busiest = {-1, kNone};
      for (const CostedLane* lane : lanes[stream]) {
        for (const CostedLane::TaskCosts& task : lane->tasks) {
          for (const int unit : task.unit_list) {
            busiest = std::max(busiest,
                               {has_rate ? result.reserved_loads[unit] : result.loads[unit], unit});
          }
        }
      }
      return busiest;
    };

    Shortage shortage{.fitting = std::move(fitting)};
    if (result.power_w() > limits_.max_power_w) shortage.cause = Shortage::Cause::kPowerLimit;
    if (result.cpu_cores > limits_.max_cpu_cores) shortage.cause = Shortage::Cause::kCpuLimit;
    const auto blame = [&](int s) {
      const StreamForecast& stream = result.streams[s];
      if (shortage.cause == Shortage::Cause::kCpuLimit) return std::pair(stream.cpu_cores, 0.0);
      if (shortage.cause == Shortage::Cause::kPowerLimit) return std::pair(stream.active_w, 0.0);
      return std::pair(shortfall_of(problem_.streams[s], stream), busiest_unit(s).first);
    };

    shortage.stream = std::ranges::max(indices(isize(lanes)), {}, blame);
    std::tie(shortage.load, shortage.unit) = busiest_unit(shortage.stream);
    return shortage;
  }

  const JointProblem& problem_;
  const Limits& limits_;
  const WorkloadSettings& settings_;
  const Placer& placer_;
  const SearchContext& context_;
  Placement placement_;
};

}  // namespace

JointResult search_jointly(const JointProblem& problem, const SearchOptions& options) {
  JointResult result{.minimises_energy = std::ranges::all_of(problem.models, [](const auto& model) {
                       return model.table.knows_energy();
                     })};
  if (options.limits.max_power_w < kInfinity && !result.minimises_energy) {
    refuse("--max-power needs the energy of every operator, which these cost tables do not give");
  }

  const BudgetShares& shares = options.settings.shares;
  const SearchContext context(options.settings, options.seed,
                              1000 * options.time_limit_s * shares.work_of_time_limit,
                              options.deadline.share(shares.clock_of_time_limit));

  for (const ModelCosts& model : problem.models) {
    for (int p = 0; p < model.table.processor_count(); ++p) {
      units_among(result.unit_names, model.table, p);
    }
  }

  std::deque<LaneStock> stocks;
  const SearchContext for_stocks = context.share(options.settings.workloads.share_of_stocks);
  for (const ModelCosts& model : problem.models) {
    const double share = 1.0 / (isize(problem.models) - isize(stocks));
    stocks.emplace_back(model.table, model.front, result.unit_names, for_stocks.share(share));
  }
  std::vector<LaneStock*> stock_of;
  stock_of.reserve(problem.model_of.size());
  for (const int model : problem.model_of) stock_of.push_back(&stocks[model]);

  const Placer placer(problem.streams, stock_of, isize(result.unit_names), options.limits,
                      result.minimises_energy);
  JointSearch(problem, options, placer, context).run(result);
  result.was_cut_short = context.was_cut_short();
  return result;
}

}  // namespace parapipe
