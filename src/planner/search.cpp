// The search fills a pool with lanes, then makes plans of them and filters those to the front.
//
// 1. One stage on the whole chip is mapped with the full mapper, for the least latency. In `auto`,
//    that lane is then tried with operators split (splitting.h).
// 2. Each sequence of groups of units (groups.h) is cut into balanced stages (staging.h), which are
//    mapped quickly.
// 3. In `auto`, lanes whose stages share units (shared_units.h) are added, and lanes that save
//    energy.
// 4. The most promising pipelines of step 2 have their cuts moved, and are then mapped with the
//    full mapper.
//
// Each step has a share of the budget that is left (context.h), and passes on what it does not use.
// Mapping and simulating a lane cannot stop halfway, so once there is a lane, another is begun only
// if the whole budget still covers it.
#include "planner/search.h"

#include <iterator>
#include <map>
#include <utility>

#include "base/text.h"
#include "planner/clock_search.h"
#include "planner/engine_choice.h"
#include "planner/fallback.h"
#include "planner/finishing.h"
#include "planner/front.h"
#include "planner/hybrids.h"
#include "planner/lane_pool.h"
#include "planner/mappers/polish.h"
#include "planner/run_balance.h"
#include "planner/shared_units.h"
#include "planner/splitting.h"
#include "planner/staging.h"

namespace parapipe {
namespace {

class Search {
 public:
  Search(const CostTable& table, const SearchOptions& options)
      : table_(table),
        options_(options),
        use_(options.settings.use),
        shares_(options.settings.shares),
        mapper_(use_.branches ? options.mapper : Mapper::kLayerSwitched),
        context_(context_for(table, options)),
        busy_(has_contention(table) ? std::optional(with_all_units_busy(table)) : std::nullopt),
        stager_(while_streaming(), mapper_, /*one_processor=*/options.mode == Mode::kPipeOnly,
                context_),
        pool_(table, context_),
        forced_hybrids_(table, context_),
        other_shapes_(table, context_) {}

  SearchResult run() {
    const Mode mode = options_.mode;
    found_.bounds = lower_bounds(table_, context_.share(shares_.bounds), may_split());

    if (mode == Mode::kAuto) {
      map_one_stage(context_.share(shares_.least_latency));
      add_uncut_lanes();
    } else if (mode == Mode::kParaOnly) {
      map_one_stage(context_);
    }
    if (may_split()) split_operators(context_.share(shares_.splitting));

    // Under a limit on power or CPU time, even a plan of one stage may have to leave units out.
    if (mode != Mode::kParaOnly || options_.limits.may_leave_units_idle()) {
      try_pipelines(context_.share(shares_.pipelines));
    }
    if (may_use_any_shape() && use_.shared_units) share_units(context_.share(shares_.shared_units));
    if (may_use_any_shape() && use_.energy && table_.knows_energy()) {
      save_energy(context_.share(shares_.energy));
    }
    if (mode != Mode::kParaOnly && use_.refinement) refine_pipelines(context_);

    finish_search(table_, all_plans(), options_, context_, found_);
    return std::move(found_);
  }

 private:
  /// A pipeline that has been mapped quickly, and might be refined.
  struct Candidate {
    Staging staging;
    Prediction figures;
  };

  /// The table by which the stages of a pipeline are balanced, since those all work at once.
  const CostTable& while_streaming() const { return busy_ ? *busy_ : table_; }

  /// A user who names a mode or a mapper wants to see that method alone.
  bool may_use_any_shape() const {
    return options_.mode == Mode::kAuto && options_.mapper == Mapper::kAuto &&
           table_.unit_count() > 1;
  }

  bool may_split() const { return may_use_any_shape() && use_.splits && !table_.divides.empty(); }

  bool wants_hybrid() const { return is_hybrid_mode(options_.mode); }

  /// Whether the whole budget covers mapping another lane with so many processors in a stage.
  bool can_afford_a_lane(int processors) const {
    return context_.can_afford(
        context_.price_ms(&WorkPrices::quick_mapping, graph_size(table_) * processors));
  }
  bool can_afford_a_lane() const { return can_afford_a_lane(table_.processor_count()); }
  bool can_afford_a_lane(const Staging& staging) const {
    int most = 0;
    for (const UnitSet& group : staging.groups) {
      most = std::max(most, isize(processors_within(table_, group)));
    }
    return can_afford_a_lane(most);
  }

  /// Puts the lane into the pool, with each number of frames in flight that may be useful. Returns
  /// its figures with its own number, or nothing if the mode does not allow its shape.
  std::optional<Prediction> offer(const Lane& lane) {
    if (options_.mode == Mode::kParaOnly) return pool_.add(lane);
    if (wants_hybrid() && !is_hybrid(lane)) {
      const bool is_affordable = other_shapes_.can_afford(lane.tasks, lane.frames_in_flight);
      other_shapes_.add({is_affordable ? lane.frames_in_flight : 1, lane.tasks});
      const std::optional<Lane> forced = nearest_hybrid(table_, lane);
      if (forced && is_affordable) forced_hybrids_.add(*forced);
      return std::nullopt;
    }

    const int most_shallow =
        std::min(lane.frames_in_flight - 1, options_.settings.pipelines.most_shallow_frames);
    for (int frames = 2; frames <= most_shallow && !context_.should_stop(); ++frames) {
      if (pool_.can_afford(lane.tasks, frames)) pool_.add({frames, lane.tasks});
    }
    return pool_.add_with_more_frames(lane, context_);
  }

  Lane build_quickly(const Staging& staging) const {
    return stager_.build(
        staging, [this](const CostTable& stage) { return map_quickly(stage, mapper_, context_); });
  }

  /// Maps every stage with the full mapper, and offers the lane. Returns the solver's bound on the
  /// latency of the last stage.
  double map_fully(const Stager& stager, const Staging& staging, const SearchContext& budget) {
    // The budget is divided among the stages that have a choice of processors.
    auto stages_left = std::ranges::count_if(staging.groups, [&](const UnitSet& group) {
      return processors_within(table_, group).size() > 1;
    });

    double bound_ms = 0;
    const auto map_stage = [&](const CostTable& stage) {
      const double fraction = stages_left > 1 ? 1.0 / static_cast<double>(stages_left) : 1.0;
      Mapping mapping = map_operators(stage, mapper_, budget.share(fraction));
      if (stage.processor_count() > 1) --stages_left;

      std::ranges::move(mapping.solves, std::back_inserter(found_.solves));
      bound_ms = mapping.bound_ms;
      return std::move(mapping.schedule);
    };
    offer(stager.build(staging, map_stage));
    return bound_ms;
  }

  void map_one_stage(const SearchContext& budget) {
    options_.progress("mapping {} operators for the least latency", table_.operator_count());
    const Staging whole{{all_units(table_)}, {table_.operator_count()}};

    // One frame alone leaves units idle for much of the time, and the bound must hold for any plan.
    const double bound_ms =
        busy_ ? map_fully(Stager(table_, mapper_, /*one_processor=*/false, context_), whole, budget)
              : map_fully(stager_, whole, budget);

    // The solver knows nothing of splits, so a plan with some may beat its bound.
    if (!may_split()) found_.bounds.latency_ms = std::max(found_.bounds.latency_ms, bound_ms);
  }

  void add_uncut_lanes() {
    Lane lane = uncut_lane(table_.dag, 0);
    for (int p = 0; p < table_.processor_count(); ++p) {
      lane.tasks.front().processor = p;
      if (table_.can_run_all({p})) pool_.add(lane);
    }

    if (options_.mapper == Mapper::kAuto && can_afford_a_lane(1)) {
      for (const Lane& fallback : fallback_lanes(table_)) pool_.add(fallback);
    }

    // On each set of units, the operators may also take turns among its engines.
    if (options_.mapper != Mapper::kAuto || !has_engines_to_choose(table_)) return;
    for (const int p : one_for_each_unit_set(table_)) {
      if (!can_afford_a_lane(1)) break;
      if (const auto mixed = lane_of_best_engines(table_, p)) pool_.add(*mixed);
    }
  }

  void split_operators(const SearchContext& budget) {
    if (!budget.can_afford(rescheduling_ms(table_, budget))) return;

    options_.progress("splitting operators");
    const std::vector<PlanSketch> plans = pool_.plans(/*replicas=*/false);
    const Lane& quickest = plans[front_ends(predictions_of(plans)).latency].lanes[0]->lane;
    const TimedLane timed = with_predicted_times(table_, {1, quickest.tasks});
    pool_.add(with_splits(table_, timed, /*eagerness=*/1, budget));
  }

  /// Balanced stagings by their number of stages, each list with the shortest period first.
  std::map<size_t, std::vector<Staging>> balanced_stagings(const SearchContext& budget) {
    // However small the budget, there must be a staging, and for a hybrid, one of several stages.
    const size_t fewest_lengths = wants_hybrid() ? 2 : 1;
    const bool merging = options_.mode != Mode::kPipeOnly;

    std::map<size_t, std::vector<Staging>> by_length;
    for (const Groups& groups : stage_sequences(table_, merging, budget)) {
      if (options_.mode == Mode::kParaOnly && groups.size() > 1) continue;
      if (by_length.size() >= fewest_lengths && budget.should_stop()) break;

      for (const Cuts cuts : {Cuts::kAtCutVertices, Cuts::kAnywhere}) {
        const std::optional<Staging> staging = stager_.balance(groups, cuts);
        if (staging) intern(by_length[staging->groups.size()], *staging);
      }
    }

    for (auto& [length, stagings] : by_length) {
      std::ranges::stable_sort(stagings, {}, &Staging::period_ms);
    }
    return by_length;
  }

  /// The best staging of every length is built first, then every second best, and so on. Short
  /// pipelines have the least latency and long ones the highest rate, so a small budget needs both.
  void try_pipelines(const SearchContext& budget) {
    if (!pool_.empty() && !can_afford_a_lane(1)) return;

    options_.progress("trying pipelines");
    const auto by_length = balanced_stagings(budget.share(shares_.cutting));

    for (int rank = 0; rank < options_.settings.pipelines.built_per_stage_count; ++rank) {
      for (const auto& [length, stagings] : by_length) {
        if (rank >= isize(stagings)) continue;
        if (!pool_.empty() && budget.should_stop()) return;

        // A mode that has no lane yet gets the best staging that may give one, whatever it costs.
        const size_t shortest = wants_hybrid() && by_length.size() > 1 ? 2 : 1;
        const bool is_needed = pool_.empty() && other_shapes_.empty() && length >= shortest;
        if (!is_needed && !can_afford_a_lane(stagings[rank])) {
          has_skipped_pipelines_ = true;
          continue;
        }

        const std::optional<Prediction> figures = offer(build_quickly(stagings[rank]));
        if (figures) candidates_.push_back({stagings[rank], *figures});
      }
    }
  }

  /// An accelerator that runs the whole model loses least as a replica, with no cut at all. So
  /// every other run leaves those to the pool, which puts them beside the lane. Teams are left out,
  /// since they balance no better than their cores, and have to wait until all of those are free.
  void balance_dear_tasks(const SearchContext& budget) {
    const BalancingSettings& settings = options_.settings.balancing;
    std::vector<int> all = indices(table_.processor_count());
    std::erase_if(all, [&](int p) { return is_team(table_.processors[p]); });
    if (!table_.can_run_all(all)) all = indices(table_.processor_count());

    std::vector<int> rest = all;
    std::erase_if(rest, [&](int p) {
      return is_accelerator(table_.processors[p]) && table_.can_run_all({p});
    });
    if (!use_.replicas || !table_.can_run_all(rest)) rest = all;

    const double run_ms = options_.settings.runs.share_of_one_balancing * budget.work_left_ms();
    for (int run = 0; run < settings.runs && can_afford_a_lane(1); ++run) {
      if (budget.should_stop() || 2 * budget.work_left_ms() < run_ms) return;
      const std::vector<int>& allowed = run % 2 == 0 ? rest : all;
      pool_.add_with_more_frames(
          {2, balanced_runs(while_streaming(), allowed, 0, budget.at_most(run_ms))}, context_);
    }
  }

  void balance_loads(const SearchContext& budget) {
    for (int run = 0; run < options_.settings.balancing.runs && !budget.should_stop(); ++run) {
      if (!can_afford_a_lane(1)) return;
      pool_.add_with_more_frames({2, balanced_tasks(while_streaming(), 0, budget)}, context_);
    }
  }

  void share_units(const SearchContext& budget) {
    if (!can_afford_a_lane(1)) return;

    options_.progress("letting units serve several stages");
    if (has_dear_tasks(table_)) {
      balance_dear_tasks(budget.share(shares_.balancing_dear_tasks));
    } else {
      balance_loads(budget.share(shares_.balancing));
    }

    if (!use_.branches) return;
    const int most_stages = options_.settings.pipelines.most_overlapped_stages;
    for (int stages = 2; stages <= most_stages && !budget.should_stop(); ++stages) {
      if (!can_afford_a_lane()) return;
      const SearchContext share = budget.share(1.0 / (most_stages - stages + 1));
      offer(overlapped_lane(while_streaming(), stager_, stages, share));
    }
  }

  /// Energy is traded against time by giving it a price, in ms for each mJ. A frame's energy is its
  /// active energy plus the idle power times the period, so a price of 1 / idle power finds the
  /// least. Lower prices give the plans between that one and the quickest.
  std::vector<double> energy_prices() const {
    const EnergySettings& settings = options_.settings.energy;
    const Prediction simplest = pool_.plans(/*replicas=*/false).front().predicted;
    const double typical_w = std::max(simplest.power_w(), 1e-9);
    const double idle_w = std::max(table_.idle_w, settings.least_idle_fraction * typical_w);
    return {1 / idle_w, settings.low_price / typical_w, 1 / typical_w,
            settings.high_price / idle_w};
  }

  /// At each price, one lane for a stream of frames and one for a frame at a time.
  void save_energy(const SearchContext& budget) {
    if (!can_afford_a_lane(1)) return;

    options_.progress("trading time for energy");
    const std::vector<double> prices = energy_prices();
    for (int i = 0; i < isize(prices) && !budget.should_stop() && can_afford_a_lane(1); ++i) {
      const SearchContext share = budget.share(1.0 / (isize(prices) - i));
      const std::vector<Task> balanced =
          balanced_tasks(while_streaming(), prices[i], share.share(shares_.balancing_for_energy));
      pool_.add_with_more_frames({1, balanced}, share);

      if (!use_.branches || share.should_stop() || !can_afford_a_lane()) continue;
      Schedule schedule = map_quickly(table_, mapper_, share);
      polish(table_, schedule, prices[i], share);
      offer({1, std::move(schedule)});
    }
  }

  /// A few pipelines, each on a different sequence of groups. Those that meet the limits come
  /// first. Among them a hybrid mode takes the best by its own aim, and the other modes take the
  /// best by latency and the best by frame rate in turn.
  std::vector<Candidate> most_promising() const {
    std::vector<Candidate> left = candidates_;
    std::erase_if(left, [](const Candidate& c) { return c.staging.groups.size() == 1; });

    std::vector<Candidate> chosen;
    while (!left.empty() && isize(chosen) < options_.settings.pipelines.most_refined) {
      const bool for_latency =
          wants_hybrid() ? options_.mode == Mode::kHybridLatency : chosen.size() % 2 == 0;
      const auto rank = [&](const Candidate& candidate) {
        const Prediction& figures = candidate.figures;
        return std::pair(options_.limits.excess(figures),
                         for_latency ? figures.latency_ms : -figures.fps);
      };
      chosen.push_back(*std::ranges::min_element(left, {}, rank));

      const Groups& groups = chosen.back().staging.groups;
      std::erase_if(left, [&](const Candidate& c) { return c.staging.groups == groups; });
    }
    return chosen;
  }

  void refine_pipelines(const SearchContext& budget) {
    std::vector<Candidate> chosen = most_promising();
    if (!chosen.empty()) options_.progress("refining the best pipelines");

    for (int i = 0; i < isize(chosen) && !budget.should_stop(); ++i) {
      const SearchContext share = budget.share(1.0 / (isize(chosen) - i));
      move_cuts(chosen[i], share.share(shares_.moving_cuts));
      const Staging& staging = chosen[i].staging;
      if (!share.should_stop() && can_afford_a_lane(staging)) map_fully(stager_, staging, share);
    }
  }

  /// The cuts were balanced by estimates. This moves them while the simulated frame rate rises.
  void move_cuts(Candidate& best, const SearchContext& budget) {
    bool has_moved = true;
    while (has_moved) {
      has_moved = false;
      for (const Staging& staging : stager_.neighbours(best.staging)) {
        if (budget.should_stop() || !can_afford_a_lane(staging)) return;
        const std::optional<Prediction> figures = offer(build_quickly(staging));
        if (!figures || figures->fps <= best.figures.fps * (1 + 1e-9)) continue;
        best = {staging, *figures};
        has_moved = true;
      }
    }
  }

  /// The least latency or the least period of a pool's lanes within the limits, whichever a hybrid
  /// mode aims for. It is infinite if there is none, and in the other modes.
  double best_hybrid_ms(const LanePool& pool) const {
    double best_ms = kInfinity;
    if (!wants_hybrid()) return best_ms;
    for (const PlanSketch& sketch : pool.plans(/*replicas=*/false)) {
      const Prediction& figures = sketch.predicted;
      if (options_.limits.excess(figures) > 0) continue;
      const bool for_latency = options_.mode == Mode::kHybridLatency;
      best_ms = std::min(best_ms, for_latency ? figures.latency_ms : 1000 / figures.fps);
    }
    return best_ms;
  }

  /// Every plan that can be made of the lanes, with quick predictions. There is at least one.
  std::vector<PlanSketch> all_plans() {
    const double lead = options_.settings.pipelines.lead_of_forced_hybrid;
    if (lead * best_hybrid_ms(forced_hybrids_) < best_hybrid_ms(pool_)) {
      return forced_hybrids_.plans(/*replicas=*/false);
    }
    if (!pool_.empty()) {
      return pool_.plans(options_.mode == Mode::kAuto && use_.replicas,
                         options_.limits.max_cpu_cores);
    }

    if (other_shapes_.empty()) {
      fail("no {} plan can run every operator on these processors",
           kModeNames[static_cast<int>(options_.mode)]);
    }
    found_.notes.push_back(fmt::format(
        "{} no hybrid, which has several stages and several processors in one of them; this is the "
        "nearest shape",
        has_skipped_pipelines_ ? "within the time limit the search found"
                               : "these processors allow"));
    return other_shapes_.plans(/*replicas=*/false);
  }

  const CostTable& table_;
  const SearchOptions& options_;
  const SearchSwitches& use_;
  const BudgetShares& shares_;
  Mapper mapper_;
  /// Has the whole budget.
  SearchContext context_;
  /// Only for a table with contention.
  std::optional<CostTable> busy_;
  Stager stager_;
  LanePool pool_;
  /// The results of nearest_hybrid().
  LanePool forced_hybrids_;
  /// Lanes that the mode does not allow, in case it allows none.
  LanePool other_shapes_;
  std::vector<Candidate> candidates_;
  bool has_skipped_pipelines_ = false;
  SearchResult found_;
};

}  // namespace

SearchResult search(const CostTable& table, const SearchOptions& options) {
  if (options.limits.max_power_w < kInfinity && !table.knows_energy()) {
    refuse("--max-power needs the energy of every operator, which this cost table does not give");
  }
  if (table.clocks.empty() || !options.settings.use.clocks) return Search(table, options).run();
  if (table.knows_energy()) return search_with_clocks(table, options);

  SearchResult found = Search(table, options).run();
  found.notes.emplace_back(
      "every clock stays at its highest, because the cost table lacks the energies to choose by; "
      "`calibrate` fits them to runs that have watts");
  return found;
}

}  // namespace parapipe
