#include "tuner/finalists.h"

#include <map>
#include <utility>

#include "base/text.h"
#include "planner/engine_choice.h"
#include "planner/front.h"
#include "schedule/cost_model.h"
#include "tuner/budget.h"
#include "tuner/planning.h"
#include "tuner/slack.h"

namespace parapipe {
namespace {

/// How many plans of the predicted front are measured, its ends included.
constexpr int kMostFromTheFront = 5;

/// A slower plan is measured only if it promises this much more frame rate.
constexpr double kPredictedMargin = 0.02;

constexpr const char* kTuningMemory =
    "the memory that tune may use, which PARAPIPE_TUNE_MB can raise up to what is available";

constexpr const char* kTooSlowToCompile =
    "the time limit was too short to compile the pieces of '{}', so it is not measured";

std::vector<ScoredPlan> ends_of(const std::vector<ScoredPlan>& front) {
  std::vector<ScoredPlan> ends = {front.front(), front.back()};
  const int least_energy = front_ends(figures_of(front)).energy;
  if (least_energy != kNone) ends.push_back(front[least_energy]);
  return ends;
}

/// What an engine's own users could get from it: its best team, or else its best unit, and a
/// replica on each unit. Predictions err, so these take part even where they are predicted to lose.
struct OwnBest {
  /// One for each engine.
  std::vector<ScoredPlan> quickest;

  /// Their other settings that are predicted to come near those, their replicas, and their best
  /// units. Such a unit seldom wins, but without it a disturbance while it was profiled would stay
  /// in the calibrated table.
  std::vector<ScoredPlan> runners_up;
};

OwnBest own_best_of_each_engine(const CostTable& table) {
  constexpr double kNear = 1.15;

  // Of twins, which are predicted to take the same time, only one is kept.
  std::map<EngineChoice, std::map<double, int>> by_engine;
  std::map<EngineChoice, Plan> replicas;
  for (int p = 0; p < table.processor_count(); ++p) {
    if (!table.can_run_all({p})) continue;
    const Lane lane = uncut_lane(table.dag, p);
    by_engine[table.processors[p].engine].emplace(task_duration_ms(table, lane.tasks.front()), p);

    std::vector<Lane>& lanes = replicas[table.processors[p].engine].lanes;
    const auto is_there = [&](const Lane& other) {
      return table.overlap(other.tasks[0].processor, p);
    };
    if (!is_team(table.processors[p]) && std::ranges::none_of(lanes, is_there))
      lanes.push_back(lane);
  }

  const auto quickest_of = [&](const std::map<double, int>& by_ms, bool among_teams) {
    for (const auto& [ms, p] : by_ms) {
      if (is_team(table.processors[p]) == among_teams) return std::pair(ms, p);
    }
    return std::pair(kInfinity, kNone);
  };

  // The baselines have the best single unit already.
  double baseline_ms = kInfinity;
  for (const auto& [engine, by_ms] : by_engine) {
    baseline_ms = std::min(baseline_ms, quickest_of(by_ms, /*among_teams=*/false).first);
  }

  OwnBest best;
  for (const auto& [engine, by_ms] : by_engine) {
    const double least_ms = by_ms.begin()->first;
    const int best_team = quickest_of(by_ms, /*among_teams=*/true).second;
    const int best_unit = quickest_of(by_ms, /*among_teams=*/false).second;
    for (const auto& [ms, p] : by_ms) {
      if (ms == baseline_ms && p != best_team) continue;
      const Plan uncut{{uncut_lane(table.dag, p)}};
      if (ms == least_ms || p == best_team) {
        best.quickest.push_back(scored_plan(uncut, table));
      } else if (ms <= kNear * least_ms || p == best_unit) {
        best.runners_up.push_back(scored_plan(uncut, table));
      }
    }
    if (replicas[engine].lanes.size() > 1)
      best.runners_up.push_back(scored_plan(replicas[engine], table));
  }
  std::ranges::stable_sort(best.quickest, {}, [](auto& p) { return p.plan->predicted.latency_ms; });
  return best;
}

/// A replica on each unit, in which the operators take turns among that unit's engines. Predictions
/// may put a pipeline just ahead of it, but it loses nothing when the units' speeds drift apart.
std::vector<ScoredPlan> replicas_of_best_engines(const CostTable& table,
                                                 const std::vector<ScoredPlan>& chosen) {
  if (!has_engines_to_choose(table)) return {};
  Plan replicas;
  for (const int p : one_for_each_unit_set(table)) {
    if (table.units[p].size() > 1) continue;
    if (const auto lane = lane_of_best_engines(table, p)) replicas.lanes.push_back(*lane);
  }
  const auto has_these_lanes = [&](const ScoredPlan& other) {
    return std::ranges::is_permutation(other.plan->lanes, replicas.lanes);
  };
  if (replicas.lanes.size() < 2 || std::ranges::any_of(chosen, has_these_lanes)) return {};
  return {scored_plan(std::move(replicas), table)};
}

/// Devices' plans take long to compile and to measure. That time must not go to a plan which no
/// likely error of prediction would put on the front.
bool is_far_behind_devices(const ScoredPlan& plan, const std::vector<ScoredPlan>& front,
                           const CostTable& table) {
  constexpr double kFar = 1.4;
  if (!has_border_costs(table)) return false;

  const Prediction own = plan.figures();
  const auto is_quicker = [&](auto& p) { return kFar * p.figures().latency_ms < own.latency_ms; };
  const auto has_more_frames = [&](auto& p) { return p.figures().fps > kFar * own.fps; };
  const auto is_the_same = [&](auto& p) { return p.plan->lanes == plan.plan->lanes; };
  return std::ranges::any_of(front, is_quicker) && std::ranges::any_of(front, has_more_frames) &&
         std::ranges::none_of(front, is_the_same);
}

struct Finalists {
  /// The most important come first. A plan may be listed twice, which the benchmark notices.
  std::vector<ScoredPlan> plans;

  /// So many of them are what the user came for, and may use all the time that is left.
  int essential = 0;
};

Finalists finalists_in_order(const TuneResult& planned, const SearchOptions& search) {
  const Mode mode = search.mode;
  const std::vector<ScoredPlan> front =
      pick(planned.front, pareto_front(figures_of(planned.front), kPredictedMargin));
  const OwnBest own_best = mode == Mode::kAuto ? own_best_of_each_engine(planned.table) : OwnBest{};

  Finalists chosen{front.empty() ? std::vector{planned.nearest.value()} : ends_of(front)};
  const auto add = [&](const std::vector<ScoredPlan>& more) {
    for (const ScoredPlan& plan : more) {
      if (!is_far_behind_devices(plan, front, planned.table)) chosen.plans.push_back(plan);
    }
  };
  if (mode == Mode::kAuto && !front.empty()) {
    const auto slack = pipeline_with_slack(planned.table, front.back().plan.value(), search);
    if (slack) add({*slack});
  }
  add(own_best.quickest);
  if (mode == Mode::kAuto) add(replicas_of_best_engines(planned.table, chosen.plans));
  chosen.essential = isize(chosen.plans);
  add(own_best.runners_up);
  add(pick(front, thin(figures_of(front), kMostFromTheFront)));
  return chosen;
}

/// The same replicas, each on the first processor of its units that can run them. On a core that is
/// the reference engine, whose replicas share their weights and convert no tensor.
Plan on_first_engines(Plan replicas, const CostTable& table) {
  for (Lane& lane : replicas.lanes) {
    int& processor = lane.tasks.front().processor;
    const int first = index_of(table.unit_sets, table.unit_sets[processor]);
    if (table.can_run_all({first})) processor = first;
  }
  return replicas;
}

/// The baseline on a leaner engine and then without the slowest replicas, if there is no memory for
/// all their frames at once. Two are always tried.
ScoredPlan with_replicas_that_fit(const ScoredPlan& baseline, const Benchmark& benchmark,
                                  TuneResult& result) {
  Plan plan = baseline.plan.value();
  const int wanted = isize(plan.lanes);
  if (wanted == 1 || benchmark.fits(plan)) return baseline;

  plan = on_first_engines(std::move(plan), result.table);
  if (plan.lanes != baseline.plan.value().lanes) {
    result.notes.push_back(fmt::format("'{}' would not fit in {}", baseline.name, kTuningMemory));
  }
  while (plan.lanes.size() > 2 && !benchmark.fits(plan)) plan.lanes.pop_back();
  if (isize(plan.lanes) < wanted) {
    result.notes.push_back(fmt::format("only {} of the {} replicas fit in {}", plan.lanes.size(),
                                       wanted, kTuningMemory));
  }
  return scored_plan(std::move(plan), result.table, baseline.baseline);
}

/// Returns whether the plan is in the benchmark now.
bool enter_or_note(Benchmark& benchmark, const ScoredPlan& entry, const Deadline& deadline,
                   TuneResult& result) {
  const std::string problem = benchmark.enter_and_try(entry, deadline);
  if (!problem.empty()) {
    intern(result.notes, fmt::format("dropped '{}': {}", entry.name, problem));
  }
  return problem.empty();
}

}  // namespace

void enter_defaults(Benchmark& benchmark, const Deadline& deadline) {
  const std::string name = "ONNX Runtime's defaults";
  benchmark.enter_and_try({.name = name, .baseline = name}, deadline);
}

void enter_finalists(Benchmark& benchmark, SearchOptions search,
                     const std::vector<ScoredPlan>& quick_to_compile, const Deadline& deadline,
                     TuneResult& result) {
  // In the paper's modes the baselines are only for comparison.
  bool has_a_plan_to_offer = false;
  for (const ScoredPlan& baseline : result.others) {
    const ScoredPlan entry = with_replicas_that_fit(baseline, benchmark, result);
    if (!can_afford(benchmark.slow_compiling_ms(entry.plan.value()), deadline.share(0.5))) {
      result.notes.push_back(fmt::format(kTooSlowToCompile, entry.name));
      continue;
    }
    has_a_plan_to_offer |=
        enter_or_note(benchmark, entry, deadline, result) && search.mode == Mode::kAuto;
  }

  search.deadline = deadline.share(0.1);
  Finalists finalists = finalists_in_order(result, search);
  finalists.plans.insert(finalists.plans.begin(), quick_to_compile.begin(), quick_to_compile.end());
  finalists.essential += isize(quick_to_compile);
  const Deadline for_the_rest = deadline.share(0.35);
  std::vector<std::string> too_large;
  for (int rank = 0; const ScoredPlan& finalist : finalists.plans) {
    const Plan& plan = finalist.plan.value();
    const bool is_essential = rank++ < finalists.essential;
    if (!has_a_plan_to_offer || benchmark.has(plan)) {
      if (!can_afford(benchmark.slow_compiling_ms(plan), deadline)) {
        result.notes.push_back(fmt::format(
            "compiling '{}' overran the time limit, but there was no other plan to offer",
            finalist.name));
      }
      has_a_plan_to_offer |= enter_or_note(benchmark, finalist, deadline, result);
    } else if (!benchmark.fits(plan)) {
      intern(too_large, finalist.name);
    } else if (can_afford(benchmark.ms_to_enter(plan), is_essential ? deadline : for_the_rest)) {
      enter_or_note(benchmark, finalist, deadline, result);
    } else {
      throw_if_interrupted();
      const bool is_for_its_pieces = is_essential && benchmark.slow_compiling_ms(plan) > 0;
      intern(result.notes, is_for_its_pieces ? fmt::format(kTooSlowToCompile, finalist.name)
                                             : "the time limit left some plans unmeasured");
    }
  }
  if (!too_large.empty()) {
    result.notes.push_back(
        fmt::format("{} would not fit in {}", quoted_list(too_large), kTuningMemory));
  }
}

}  // namespace parapipe
