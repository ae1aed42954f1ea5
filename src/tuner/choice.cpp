#include "tuner/choice.h"

#include <utility>

namespace parapipe {
namespace {

/// A slower plan stays on the front only if it measures this much more frame rate.
constexpr double kMeasuredMargin = 0.005;

/// The plans that may go on the front. In the paper's modes the baselines are only for comparison,
/// so a measured plan must be one that the search proposed.
std::vector<int> allowed_by_mode(const std::vector<ScoredPlan>& measured,
                                 const std::vector<ScoredPlan>& proposed, Mode mode) {
  std::vector<int> allowed;
  for (int i = 0; i < isize(measured); ++i) {
    if (!measured[i].plan) continue;
    const auto is_same = [&](const ScoredPlan& other) {
      return other.plan->lanes == measured[i].plan->lanes;
    };
    if (mode == Mode::kAuto || std::ranges::any_of(proposed, is_same)) allowed.push_back(i);
  }
  return allowed;
}

/// The position of the best replicas, if any are among `kept` and no plan's frame rate leads theirs
/// by more than the noise. Otherwise it is kNone.
int replicas_within_noise(const std::vector<ScoredPlan>& measured, const std::vector<int>& kept) {
  const auto replicas = std::ranges::max_element(
      kept, {}, [&](int i) { return measured[i].is_replicas() ? measured[i].figures().fps : 0; });
  if (replicas == kept.end() || !measured[*replicas].is_replicas()) return kNone;

  const Measurement& theirs = measured[*replicas].measured.value();
  const auto leads = [&](int i) {
    const Measurement& other = measured[i].measured.value();
    return other.fps > theirs.fps * (1 + noise_between(theirs, other));
  };
  return std::ranges::any_of(kept, leads) ? kNone : *replicas;
}

/// Whether a plan had too few trials for a spread, and leads one that had enough by no more than a
/// lucky moment of the machine would explain.
bool may_owe_its_place_to_luck(const ScoredPlan& plan, const std::vector<ScoredPlan>& all) {
  constexpr double kLuck = 1.3;
  const auto has_spread = [](const ScoredPlan& one) { return one.measured.value().has_spread(); };
  if (has_spread(plan)) return false;

  Prediction unlucky = plan.figures();
  unlucky.latency_ms *= kLuck;
  unlucky.fps /= kLuck;
  return std::ranges::any_of(all, [&](const ScoredPlan& other) {
    return has_spread(other) && pareto_front({other.figures(), unlucky}) == std::vector{0};
  });
}

/// The Pareto front of the plans within the limits, which keeps the replicas for throughput if
/// nothing clearly beats them.
std::vector<int> measured_front(const std::vector<ScoredPlan>& measured,
                                const std::vector<int>& within_limits, TuneResult& result) {
  const std::vector<ScoredPlan> rivals = pick(measured, within_limits);
  std::vector<int> sure = within_limits;
  std::erase_if(sure, [&](int i) { return may_owe_its_place_to_luck(measured[i], rivals); });
  std::vector<int> front =
      pick(sure, pareto_front(figures_of(pick(measured, sure)), kMeasuredMargin));

  const int replicas = replicas_within_noise(measured, within_limits);
  if (replicas == kNone) return front;
  const int most_frames = front[front_ends(figures_of(pick(measured, front))).throughput];
  if (replicas == most_frames) return front;

  intern(front, replicas);
  std::ranges::stable_sort(front, {}, [&](int i) { return measured[i].figures().latency_ms; });
  result.steady_throughput = index_of(front, replicas);
  result.notes.emplace_back(
      "no plan's frame rate leads the replicas' by more than the noise, so throughput.json has "
      "them");
  return front;
}

}  // namespace

void choose_by_measurement(std::vector<ScoredPlan> measured, const SearchOptions& options,
                           TuneResult& result) {
  std::vector<ScoredPlan> proposed = std::exchange(result.front, {});
  if (result.nearest) proposed.push_back(*std::exchange(result.nearest, std::nullopt));

  const std::vector<int> allowed = allowed_by_mode(measured, proposed, options.mode);
  if (allowed.empty()) fail("no plan gave the uncut model's outputs: {}", result.notes.back());

  const auto excess = [&](int i) { return options.limits.excess(measured[i].figures()); };
  std::vector<int> within_limits = allowed;
  std::erase_if(within_limits, [&](int i) { return excess(i) > 0; });

  std::vector<int> shown = measured_front(measured, within_limits, result);
  result.front = pick(measured, shown);
  if (shown.empty()) {
    shown = {std::ranges::min(allowed, {}, excess)};
    result.nearest = measured[shown.front()];
    result.misses = options.limits.misses(result.nearest->figures());
  }

  // The finalists that lost come before the baselines, and the engine's defaults come last.
  result.others.clear();
  for (int i = 0; i < isize(measured); ++i) {
    if (!contains(shown, i)) result.others.push_back(std::move(measured[i]));
  }
  std::ranges::stable_sort(result.others, {}, [](const ScoredPlan& other) {
    return std::pair(!other.baseline.empty(), !other.plan);
  });
}

}  // namespace parapipe
