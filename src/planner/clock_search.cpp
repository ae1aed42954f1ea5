// Lanes and clocks depend on each other: the best cuts follow the processors' speeds, and the best
// clocks follow the cuts. So the two are searched in turn. The ordinary search finds plans at the
// highest clocks. The clocks of each are then lowered step by step. The ordinary search runs again
// at the clocks of the plans that used least energy, and so on for a few rounds.
#include "planner/clock_search.h"

#include <list>
#include <map>
#include <set>

#include "planner/finishing.h"
#include "planner/front.h"
#include "schedule/clock_scaling.h"

namespace parapipe {
namespace {

class ClockSearch {
 public:
  ClockSearch(const CostTable& table, const SearchOptions& options)
      : table_(table),
        options_(options),
        settings_(options.settings.clocks),
        context_(context_for(table, options)),
        speed_limits_(options.limits) {
    speed_limits_.max_power_w = kInfinity;
    for (const ClockDomain& domain : table.clocks) highest_[domain.name] = domain.top_mhz();
  }

  SearchResult run() {
    // At first the limit on power is left out, since lower clocks may yet meet it.
    const SearchContext first_budget = context_.share(settings_.first_round);
    SearchResult found = search_at(highest_, speed_limits_, first_budget, options_.progress);
    options_.progress("lowering the clocks");
    walk_from_each(found, first_budget);

    std::vector<Clocks> searched;
    if (options_.limits.max_power_w == kInfinity) searched.push_back(highest_);
    check_most_frugal();
    for (int rounds_left = settings_.later_rounds; rounds_left > 0; --rounds_left) {
      const std::optional<Clocks> clocks = next_clocks(searched);
      if (!clocks || context_.should_stop()) break;
      searched.push_back(*clocks);
      const SearchContext budget =
          context_.share(std::max(settings_.later_round, 1.0 / rounds_left));
      walk_from_each(search_at(*clocks, options_.limits, budget, {}), budget);
      check_most_frugal();
    }

    finish_search(table_, std::move(sketches_), options_, context_, found);
    return found;
  }

 private:
  using Lanes = std::vector<const ScoredLane*>;

  /// The ordinary search, with its share of a round's budget.
  SearchResult search_at(const Clocks& clocks, const Limits& limits, const SearchContext& round,
                         const Progress& progress) const {
    const SearchContext budget = round.share(settings_.lanes);
    const double work_ms = budget.work_left_ms();
    SearchOptions options = options_;
    options.limits = limits;
    options.time_limit_s = work_ms / options.settings.shares.work_of_time_limit / 1000;
    options.reading_ms = 0;
    options.deadline = budget.deadline();
    options.progress = progress;

    SearchResult found = search(at_clocks(table_, clocks), options);
    if (work_ms < kInfinity) context_.charge_ms(work_ms);
    if (found.was_cut_short) context_.note_cut_short();
    return found;
  }

  /// The ends of the front come first, in case the budget does not last.
  void walk_from_each(const SearchResult& found, const SearchContext& budget) {
    std::vector<Plan> plans = found.front;
    if (found.nearest) plans.push_back(*found.nearest);

    for (const int i : most_different(predictions_of(plans), isize(plans))) {
      if (contains(walked_, plans[i].lanes)) continue;
      walked_.push_back(plans[i].lanes);

      Lanes lanes;
      for (const Lane& lane : plans[i].lanes) lanes.push_back(&lanes_.emplace_back(lane));
      walk_down(lanes, budget.share(settings_.one_plan));
    }
  }

  /// What lower clocks should save.
  double cost_of(const Prediction& figures) const {
    return options_.limits.max_power_w < kInfinity ? figures.power_w() : energy_to_compare(figures);
  }

  /// A local search for the trade-offs of frame rate and cost. It always goes on from the cheapest
  /// setting that is fast enough, and passes over those that are no better than one it has left.
  void walk_down(const Lanes& lanes, const SearchContext& budget) {
    std::set<Clocks> seen;
    std::multimap<double, int> waiting;  // positions among the sketches, by cost
    const auto visit = [&](const Clocks& clocks) {
      if (!seen.insert(clocks).second) return;
      const Prediction& figures = add_sketch(lanes, clocks).predicted;
      if (speed_limits_.excess(figures) == 0)
        waiting.emplace(cost_of(figures), isize(sketches_) - 1);
    };

    visit(highest_);
    std::vector<Prediction> left;
    while (!waiting.empty() && !budget.should_stop()) {
      const PlanSketch from = sketches_[waiting.extract(waiting.begin()).mapped()];
      const auto is_as_good = [&](const Prediction& other) {
        return other.fps >= from.predicted.fps && cost_of(other) <= cost_of(from.predicted);
      };
      if (std::ranges::any_of(left, is_as_good)) continue;
      left.push_back(from.predicted);
      for (const Clocks& next : one_step_from(from.clocks)) visit(next);
    }
  }

  std::vector<Clocks> one_step_from(const Clocks& clocks) const {
    std::vector<Clocks> neighbours;
    for (const ClockDomain& domain : table_.clocks) {
      const int step = step_of(domain.mhz, mhz_of(domain, clocks));
      for (const int next : {step - 1, step + 1}) {
        if (next < 0 || next == isize(domain.mhz)) continue;
        neighbours.emplace_back(clocks)[domain.name] = domain.mhz[next];
      }
    }
    return neighbours;
  }

  const PlanSketch& add_sketch(const Lanes& lanes, const Clocks& clocks) {
    const CostTable scaled = at_clocks(table_, clocks);
    context_.charge(&WorkPrices::scaling_to_clocks, graph_size(table_));

    std::vector<LaneScore> scores;
    for (const ScoredLane* scored : lanes) {
      scores.push_back(score_lane(scaled, scored->lane, Effort::kQuick));
      context_.charge(&WorkPrices::simulation_setup, graph_size(table_));
      context_.charge(&WorkPrices::simulated_job, scores.back().simulated_jobs);
      for (const Split& split : scored->lane.splits) {
        context_.charge(&WorkPrices::finishing_part, isize(split.parts));
      }
    }

    Prediction figures = combine(scaled, scores);
    add_energy_at_rate(options_.limits.min_fps, figures);
    return sketches_.emplace_back(lanes, figures, clocks);
  }

  /// The least energy within the limits ranks first, or else the nearest to them.
  std::pair<double, double> rank_of(const PlanSketch& sketch) const {
    return {options_.limits.excess(sketch.predicted), energy_to_compare(sketch.predicted)};
  }

  /// The most frugal sketch tends to meet a limit only just, so it is simulated in full before it
  /// is believed.
  void check_most_frugal() {
    std::set<const PlanSketch*> checked;
    while (isize(checked) < settings_.most_checked) {
      PlanSketch& best =
          *std::ranges::min_element(sketches_, {}, std::bind_front(&ClockSearch::rank_of, this));
      if (!checked.insert(&best).second) return;
      best.predicted = finished_plan(table_, best, options_.limits).predicted;
    }
  }

  /// Each set of lanes has its most frugal clocks. These are the best of those that are still to be
  /// searched, so the search goes on to rival lanes once it has settled on one.
  std::optional<Clocks> next_clocks(const std::vector<Clocks>& searched) const {
    std::vector<int> order = indices(isize(sketches_));
    std::ranges::stable_sort(order, {}, [&](int i) { return rank_of(sketches_[i]); });

    std::set<Lanes> seen;
    for (const int i : order) {
      const PlanSketch& sketch = sketches_[i];
      if (seen.insert(sketch.lanes).second && !contains(searched, sketch.clocks))
        return sketch.clocks;
    }
    return std::nullopt;
  }

  const CostTable& table_;
  const SearchOptions& options_;
  const ClockSettings& settings_;
  SearchContext context_;
  Limits speed_limits_;
  Clocks highest_;
  /// The plans whose clocks have been lowered, and a lasting place for their lanes.
  std::vector<std::vector<Lane>> walked_;
  std::list<ScoredLane> lanes_;
  std::vector<PlanSketch> sketches_;
};

}  // namespace

SearchResult search_with_clocks(const CostTable& table, const SearchOptions& options) {
  return ClockSearch(table, options).run();
}

}  // namespace parapipe
