#include "tuner/finalists.h"

#include "base/text.h"
#include "planner/front.h"
#include "tuner/budget.h"
#include "tuner/planning.h"

namespace parapipe {
namespace {

/// How many plans of the predicted front are measured, its ends included.
constexpr int kMostFromTheFront = 5;

/// A slower plan is measured only if it promises this much more frame rate.
constexpr double kPredictedMargin = 0.02;

constexpr const char* kTuningMemory =
    "the memory that tune may use, which PARAPIPE_TUNE_MB can raise up to what is available";

std::vector<ScoredPlan> ends_of(const std::vector<ScoredPlan>& front) {
  std::vector<ScoredPlan> ends = {front.front(), front.back()};
  const int least_energy = front_ends(figures_of(front)).energy;
  if (least_energy != kNone) ends.push_back(front[least_energy]);
  return ends;
}

/// The uncut model on each team and on each other engine. Predictions err by a few per cent, so
/// these take part even where they are predicted to lose. Of twins, which are predicted to take the
/// same time, only one does.
std::vector<ScoredPlan> uncut_plans(const CostTable& table) {
  std::vector<ScoredPlan> plans;
  std::vector<double> seen_ms;
  for (int p = 0; p < table.processor_count(); ++p) {
    // The baselines have the best of the single cores that discovery starts from.
    const bool is_like_the_first_core =
        table.units[p].size() == 1 && table.processors[p].engine == table.processors[0].engine;
    if (is_like_the_first_core || !table.can_run_all({p})) continue;

    ScoredPlan uncut = scored_plan({{uncut_lane(table.dag, p)}}, table);
    if (contains(seen_ms, uncut.plan->predicted.latency_ms)) continue;
    seen_ms.push_back(uncut.plan->predicted.latency_ms);
    plans.push_back(std::move(uncut));
  }
  return plans;
}

/// A plan may be listed twice, which the benchmark notices.
std::vector<ScoredPlan> finalists_in_order(const TuneResult& planned, Mode mode) {
  const std::vector<ScoredPlan> front =
      pick(planned.front, pareto_front(figures_of(planned.front), kPredictedMargin));

  std::vector<ScoredPlan> chosen =
      front.empty() ? std::vector{planned.nearest.value()} : ends_of(front);
  const auto add = [&](const std::vector<ScoredPlan>& more) {
    chosen.insert(chosen.end(), more.begin(), more.end());
  };
  if (mode == Mode::kAuto) add(uncut_plans(planned.table));
  add(pick(front, thin(figures_of(front), kMostFromTheFront)));
  return chosen;
}

/// The baseline without the slowest replicas, if there is no memory for all their frames at once.
/// Two are always tried.
ScoredPlan with_replicas_that_fit(const ScoredPlan& baseline, const Benchmark& benchmark,
                                  TuneResult& result) {
  Plan plan = baseline.plan.value();
  const int wanted = isize(plan.lanes);
  while (plan.lanes.size() > 2 && !benchmark.fits(plan)) plan.lanes.pop_back();
  if (isize(plan.lanes) == wanted) return baseline;

  result.notes.push_back(fmt::format("only {} of the {} replicas fit in {}", plan.lanes.size(),
                                     wanted, kTuningMemory));
  return scored_plan(std::move(plan), result.table, baseline.baseline);
}

/// Returns whether the plan is in the benchmark now.
bool enter_or_note(Benchmark& benchmark, const ScoredPlan& entry, const Deadline& deadline,
                   TuneResult& result) {
  const std::string problem = benchmark.enter_and_try(entry, deadline);
  if (!problem.empty()) {
    result.notes.push_back(fmt::format("dropped '{}': {}", entry.name, problem));
  }
  return problem.empty();
}

}  // namespace

void enter_defaults(Benchmark& benchmark, const Deadline& deadline) {
  const std::string name = "ONNX Runtime's defaults";
  benchmark.enter_and_try({.name = name, .baseline = name}, deadline);
}

void enter_finalists(Benchmark& benchmark, Mode mode, const Deadline& deadline,
                     TuneResult& result) {
  // In the paper's modes the baselines are only for comparison.
  bool has_a_plan_to_offer = false;
  for (const ScoredPlan& baseline : result.others) {
    const ScoredPlan entry = with_replicas_that_fit(baseline, benchmark, result);
    has_a_plan_to_offer |= enter_or_note(benchmark, entry, deadline, result) && mode == Mode::kAuto;
  }

  // The plans that the search proposed may take up to half of the time that is left, but the ends
  // of its front are what the user came for.
  const Deadline for_the_rest = deadline.share(0.5);
  std::vector<std::string> too_large;
  for (int rank = 0; const ScoredPlan& finalist : finalists_in_order(result, mode)) {
    const Plan& plan = finalist.plan.value();
    const bool is_an_end = rank++ < 2;
    if (!has_a_plan_to_offer || benchmark.has(plan)) {
      has_a_plan_to_offer |= enter_or_note(benchmark, finalist, deadline, result);
    } else if (!benchmark.fits(plan)) {
      intern(too_large, finalist.name);
    } else if (can_afford(benchmark.ms_to_enter(plan), is_an_end ? deadline : for_the_rest)) {
      enter_or_note(benchmark, finalist, deadline, result);
    } else {
      throw_if_interrupted();
      intern(result.notes, std::string("the time limit left some plans unmeasured"));
    }
  }
  if (!too_large.empty()) {
    result.notes.push_back(
        fmt::format("{} would not fit in {}", quoted_list(too_large), kTuningMemory));
  }
}

}  // namespace parapipe
