// The search fills a pool with lanes, then makes plans of them and filters those to the front.
//
// 1. One stage on the whole chip, mapped with care: the least latency. In `auto`, also with
//    operators split (splitting.h).
// 2. Each sequence of groups (groups.h) is cut into balanced stages (staging.h), mapped quickly.
// 3. In `auto`, lanes whose stages share units (shared_units.h), and lanes that spare energy.
// 4. The most promising stagings have their cuts moved, and are then mapped with care.
//
// Each step has a share of the time that is left, and passes on what it does not use.
#include "planner/search.h"

#include <map>
#include <utility>

#include "formats/validate.h"
#include "planner/front.h"
#include "planner/lane_pool.h"
#include "planner/mappers/polish.h"
#include "planner/shared_units.h"
#include "planner/splitting.h"

namespace parapipe {
namespace {

constexpr int kMostPlans = 36;
/// A gain below this is not worth a line of the front.
constexpr double kFrontMargin = 0.002;
constexpr int kMostRefined = 6;
constexpr int kStagingsBuiltPerLength = 40;

bool is_hybrid(const Lane& lane) {
  const auto differ_in_a_stage = [](const Task& a, const Task& b) {
    return a.stage == b.stage && a.processor != b.processor;
  };
  return lane.stage_count() > 1 &&
         std::ranges::adjacent_find(lane.tasks, differ_in_a_stage) != lane.tasks.end();
}

class Search {
 public:
  Search(const CostTable& table, const SearchOptions& options)
      : table_(table),
        options_(options),
        stager_(table, options.mapper, options.mode == Mode::kPipeOnly),
        pool_(table),
        others_(table),
        deadline_(options.deadline.share(0.92)) {}

  SearchResult run() {
    const Mode mode = options_.mode;
    found_.bounds = lower_bounds(table_, deadline_.share(0.05), may_split());
    if (mode == Mode::kAuto || mode == Mode::kParaOnly) {
      options_.progress("mapping {} operators for the least latency", table_.operator_count());
      const Staging whole{{all_units(table_)}, {table_.operator_count()}};
      const double bound_ms = map_with_care(whole, deadline_.share(mode == Mode::kAuto ? 0.45 : 1));
      if (!may_split()) found_.bounds.latency_ms = std::max(found_.bounds.latency_ms, bound_ms);
    }
    if (mode == Mode::kAuto) add_uncut_lanes();
    if (may_split()) split_operators(deadline_.share(0.4));
    if (mode != Mode::kParaOnly || options_.limits.max_power_w < kInfinity) {
      options_.progress("trying pipelines");
      try_stagings(deadline_.share(0.3));
    }
    if (mode == Mode::kAuto && options_.mapper == Mapper::kAuto && table_.unit_count() > 1) {
      share_units(deadline_.share(0.45));
      if (table_.knows_energy()) spare_energy(deadline_.share(0.3));
    }
    if (mode != Mode::kParaOnly) refine();
    return result();
  }

 private:
  struct Candidate {
    Staging staging;
    Prediction figures;
  };

  bool may_split() const {
    return options_.mode == Mode::kAuto && options_.mapper == Mapper::kAuto &&
           !table_.divides.empty() && table_.unit_count() > 1;
  }

  bool wants_hybrid() const {
    return options_.mode == Mode::kHybridLatency || options_.mode == Mode::kHybridThroughput;
  }

  /// Returns the lane's figures with its own number of frames in flight, if the mode allows it.
  std::optional<Prediction> offer(const Lane& lane) {
    if (options_.mode == Mode::kParaOnly) return pool_.add(lane);
    if (wants_hybrid() && !is_hybrid(lane)) {
      others_.add(lane);
      return std::nullopt;
    }
    for (int frames = 2; frames < std::min(lane.frames_in_flight, 5) && !deadline_.passed();
         ++frames) {
      pool_.add({frames, lane.tasks});
    }
    return pool_.add_depths(lane.tasks, lane.frames_in_flight, deadline_);
  }

  StageMapper quickly() const {
    return [this](const CostTable& stage) { return map_quickly(stage, options_.mapper); };
  }

  /// Returns the solver's bound on the last stage's latency.
  double map_with_care(const Staging& staging, const Deadline& deadline) {
    int left = 0;  // stages with a choice to make
    for (const UnitSet& group : staging.groups) left += processors_within(table_, group).size() > 1;
    double bound_ms = 0;
    offer(stager_.build(staging, [&](const CostTable& stage) {
      Mapping mapping =
          map_operators(stage, options_.mapper, deadline.share(1.0 / std::max(1, left)));
      left -= stage.processor_count() > 1;
      std::ranges::move(mapping.solves, std::back_inserter(found_.solves));
      bound_ms = mapping.bound_ms;
      return std::move(mapping.schedule);
    }));
    return bound_ms;
  }

  void add_uncut_lanes() {
    Lane lane = uncut_lane(table_.dag, 0);
    for (int p = 0; p < table_.processor_count(); ++p) {
      lane.tasks.front().processor = p;
      if (table_.can_run_all({p})) pool_.add(lane);
    }
  }

  void split_operators(const Deadline& deadline) {
    options_.progress("splitting operators");
    const std::vector<Plan> plans = pool_.plans(false);
    const Lane quickest = plans[front_ends(predictions_of(plans)).latency].lanes.front();
    pool_.add(with_splits(table_, with_predicted_times(table_, {1, quickest.tasks}), 1, deadline));
  }

  void try_stagings(const Deadline& deadline) {
    const Deadline for_cutting = deadline.share(0.5);
    std::map<size_t, std::vector<Staging>> by_length;
    for (const Groups& groups : stage_sequences(table_, options_.mode != Mode::kPipeOnly)) {
      if (options_.mode == Mode::kParaOnly && groups.size() > 1) continue;
      if (for_cutting.passed() && by_length.size() > (wants_hybrid() ? 1 : 0)) break;
      for (const bool at_waists : {true, false}) {
        if (const auto staging = stager_.balance(groups, at_waists)) {
          intern(by_length[staging->groups.size()], *staging);
        }
      }
    }
    for (auto& [length, stagings] : by_length)
      std::ranges::stable_sort(stagings, {}, &Staging::period_ms);
    for (int rank = 0; rank < kStagingsBuiltPerLength; ++rank) {
      for (const auto& [length, stagings] : by_length) {
        if (rank >= isize(stagings) || (deadline.passed() && !pool_.empty())) continue;
        if (const auto figures = offer(stager_.build(stagings[rank], quickly()))) {
          candidates_.push_back({stagings[rank], *figures});
        }
      }
    }
  }

  void share_units(const Deadline& deadline) {
    options_.progress("letting units serve several stages");
    if (!deadline.passed())
      pool_.add_depths(balanced_tasks(table_, 0, deadline.share(0.2)), 2, deadline);
    const std::vector<int> depths = {2, 3, 4};
    for (int i = 0; i < isize(depths) && !deadline.passed(); ++i) {
      const Deadline share = deadline.share(1.0 / (isize(depths) - i));
      offer(overlapped_lane(table_, stager_, depths[i], share));
    }
  }

  /// A frame's energy is its active energy plus idle power times the period, so pricing energy at
  /// 1 / idle power finds the least. Lower prices give the plans in between.
  void spare_energy(const Deadline& deadline) {
    options_.progress("trading time for energy");
    const Prediction fastest = pool_.plans(false).front().predicted;
    const double typical_w = std::max(fastest.power_w(), 1e-9);
    const double full_price = 1 / std::max(table_.idle_w, 0.01 * typical_w);
    const std::vector<double> prices = {full_price, 0.3 / typical_w, 1 / typical_w,
                                        10 * full_price};
    for (int i = 0; i < isize(prices) && !deadline.passed(); ++i) {
      const Deadline share = deadline.share(1.0 / (isize(prices) - i));
      pool_.add_depths(balanced_tasks(table_, prices[i], share.share(0.3)), 1, share);
      if (share.passed()) continue;
      Schedule schedule = map_quickly(table_, Mapper::kAuto);
      polish(table_, schedule, prices[i], share);
      offer({1, std::move(schedule)});
    }
  }

  /// Lower is better: within the limits first, and then by what the mode is after.
  std::pair<double, double> rank(const Prediction& figures, bool for_latency) const {
    return {options_.limits.excess(figures), for_latency ? figures.latency_ms : -figures.fps};
  }

  /// The best few by latency and by frame rate, by turns.
  std::vector<Candidate> most_promising() const {
    std::vector<Candidate> left = candidates_;
    std::erase_if(left, [](const Candidate& c) { return c.staging.groups.size() == 1; });
    std::vector<Candidate> chosen;
    while (!left.empty() && isize(chosen) < kMostRefined) {
      const bool for_latency =
          wants_hybrid() ? options_.mode == Mode::kHybridLatency : chosen.size() % 2 == 0;
      const auto best =
          std::ranges::min_element(left, {}, [&](auto& c) { return rank(c.figures, for_latency); });
      chosen.push_back(*best);
      std::erase_if(left,
                    [&](auto& c) { return c.staging.groups == chosen.back().staging.groups; });
    }
    return chosen;
  }

  void refine() {
    std::vector<Candidate> chosen = most_promising();
    if (!chosen.empty()) options_.progress("refining the best pipelines");
    for (int i = 0; i < isize(chosen) && !deadline_.passed(); ++i) {
      const Deadline share = deadline_.share(1.0 / (isize(chosen) - i));
      move_cuts(chosen[i], share.share(0.3));
      if (!share.passed()) map_with_care(chosen[i].staging, share);
    }
  }

  void move_cuts(Candidate& best, const Deadline& deadline) {
    for (bool moved = true; std::exchange(moved, false);) {
      for (const Staging& staging : stager_.neighbours(best.staging)) {
        if (deadline.passed()) return;
        const auto figures = offer(stager_.build(staging, quickly()));
        if (!figures || figures->fps <= best.figures.fps * (1 + 1e-9)) continue;
        best = {staging, *figures};
        moved = true;
      }
    }
  }

  SearchResult result() {
    SearchResult found = std::move(found_);
    std::vector<Plan> plans = pool_.plans(options_.mode == Mode::kAuto);
    if (plans.empty() && !others_.empty()) {
      found.notes.emplace_back(
          "these processors allow no hybrid, which has several stages and several "
          "processors in one of them; this is the nearest shape");
      plans = others_.plans(false);
    }
    if (plans.empty()) {
      fail("no {} plan can run every operator on these processors",
           kModeNames[static_cast<int>(options_.mode)]);
    }
    const auto excess = [&](const Plan& plan) { return options_.limits.excess(plan.predicted); };
    Plan nearest = std::ranges::min(plans, {}, excess);
    // The quick figures choose which plans get exact ones, and those decide.
    for (const bool exact : {false, true}) {
      for (Plan& plan : plans) {
        if (exact) finish(plan);
      }
      std::erase_if(plans, [&](const Plan& plan) { return excess(plan) > 0; });
      plans = pick(plans, pareto_front(predictions_of(plans), kFrontMargin));
      plans = pick(plans, thin(predictions_of(plans), kMostPlans));
    }
    if (plans.empty()) {
      finish(nearest);
      if (excess(nearest) > 0) {
        found.nearest = std::move(nearest);
        return found;
      }
      plans = {std::move(nearest)};
    }
    if (wants_hybrid()) {
      const FrontEnds ends = front_ends(predictions_of(plans));
      plans = {plans[options_.mode == Mode::kHybridLatency ? ends.latency : ends.throughput]};
    }
    found.front = std::move(plans);
    return found;
  }

  void finish(Plan& plan) const {
    if (const auto fault = find_fault(plan, table_)) {
      throw std::logic_error("internal error, the search made a bad plan: " + fault->problem);
    }
    plan.predicted = predict(table_, plan);
  }

  const CostTable& table_;
  const SearchOptions& options_;
  Stager stager_;
  LanePool pool_;
  /// Lanes that the mode does not allow, in case it allows none.
  LanePool others_;
  std::vector<Candidate> candidates_;
  SearchResult found_;
  /// Leaves time to score the front exactly.
  Deadline deadline_;
};

}  // namespace

SearchResult search(const CostTable& table, const SearchOptions& options) {
  if (options.limits.max_power_w < kInfinity && !table.knows_energy()) {
    refuse("--max-power needs the energy of every operator, which this cost table does not give");
  }
  return Search(table, options).run();
}

}  // namespace parapipe
