#include "tuner/finalists.h"

#include "planner/front.h"
#include "tuner/planning.h"

namespace parapipe {
namespace {

/// How many plans of the predicted front are measured, its ends included.
constexpr int kMostFromTheFront = 5;

/// A slower plan is measured only if it promises this much more frame rate.
constexpr double kPredictedMargin = 0.02;

/// Checking a plan's outputs and giving it one trial take about this many times its latency.
constexpr double kFramesToEnter = 10;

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
    // The baselines already have the best of the single cores that discovery starts from.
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
  add(planned.others);
  chosen.push_back({.name = "ONNX Runtime's defaults", .baseline = "ONNX Runtime's defaults"});
  add(pick(front, thin(figures_of(front), kMostFromTheFront)));
  return chosen;
}

}  // namespace

void enter_finalists(Benchmark& benchmark, Mode mode, const Deadline& deadline,
                     TuneResult& result) {
  int entered = 0;
  for (const ScoredPlan& finalist : finalists_in_order(result, mode)) {
    // However short the time, two plans are measured, and so are the replicas. Those nearly always
    // have the best frame rate, whatever a noisy profile predicts.
    const bool is_essential = entered < 2 || finalist.is_replicas();
    if (!is_essential &&
        kFramesToEnter * finalist.figures().latency_ms >= deadline.remaining_ms()) {
      intern(result.notes, std::string("the time limit left some plans or baselines unmeasured"));
      continue;
    }

    const std::string problem = benchmark.enter(finalist);
    if (problem.empty()) {
      ++entered;
    } else {
      result.notes.push_back(fmt::format("dropped '{}': {}", finalist.name, problem));
    }
  }
}

}  // namespace parapipe
