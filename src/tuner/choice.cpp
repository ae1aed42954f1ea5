#include "tuner/choice.h"

#include <utility>

namespace parapipe {
namespace {

/// A slower plan stays on the front only if it measures this much more frame rate.
constexpr double kMeasuredMargin = 0.005;

/// Of many noisy figures the best is a lucky one, and replicas hand nothing over. So they stay the
/// throughput end unless another plan leads by more than the spread. Returns them, if they do.
int replicas_within_noise(const std::vector<ScoredPlan>& measured, const std::vector<int>& kept) {
  constexpr double kLeastNoise = 0.03;
  constexpr double kNoiseOfOneTrial = 0.15;  // which has no spread to go by
  const auto replicas =
      std::ranges::find_if(kept, [&](int i) { return measured[i].is_replicas(); });
  if (replicas == kept.end()) return kNone;
  const Measurement& theirs = measured[*replicas].measured.value();
  const auto leads = [&](int i) {
    const Measurement& other = measured[i].measured.value();
    const double spread = std::max(theirs.spread, other.spread);
    return other.fps >
           theirs.fps * (1 + (spread > 0 ? std::max(kLeastNoise, spread) : kNoiseOfOneTrial));
  };
  return std::ranges::any_of(kept, leads) ? kNone : *replicas;
}

}  // namespace

void choose_by_measurement(std::vector<ScoredPlan> measured, const SearchOptions& options,
                           TuneResult& result) {
  std::vector<ScoredPlan> proposed = std::exchange(result.front, {});
  if (result.nearest) proposed.push_back(*std::exchange(result.nearest, std::nullopt));
  const auto is_allowed = [&](const ScoredPlan& entry) {
    const auto is_same = [&](const ScoredPlan& other) {
      return other.plan->lanes == entry.plan->lanes;
    };
    return entry.plan && (options.mode == Mode::kAuto || std::ranges::any_of(proposed, is_same));
  };
  const auto excess = [&](int i) { return options.limits.excess(measured[i].figures()); };
  std::vector<int> kept = indices(isize(measured));
  std::erase_if(kept, [&](int i) { return !is_allowed(measured[i]); });
  if (kept.empty()) fail("no plan gave the uncut model's outputs: {}", result.notes.back());

  const int nearest = std::ranges::min(kept, {}, excess);
  std::erase_if(kept, [&](int i) { return excess(i) > 0; });
  const int replicas = replicas_within_noise(measured, kept);
  kept = pick(kept, pareto_front(figures_of(pick(measured, kept)), kMeasuredMargin));
  if (replicas != kNone &&
      replicas != kept[front_ends(figures_of(pick(measured, kept))).throughput]) {
    intern(kept, replicas);
    std::ranges::stable_sort(kept, {}, [&](int i) { return measured[i].figures().latency_ms; });
    result.steady_throughput = index_of(kept, replicas);
    result.notes.emplace_back(
        "no plan's frame rate leads the replicas' by more than the noise, so throughput.json has "
        "them");
  }
  result.front = pick(measured, kept);
  if (kept.empty()) {
    kept = {nearest};
    result.nearest = measured[nearest];
    result.misses = options.limits.misses(measured[nearest].figures());
  }
  result.others.clear();
  for (int i = 0; i < isize(measured); ++i) {
    if (!contains(kept, i)) result.others.push_back(std::move(measured[i]));
  }
  std::ranges::stable_partition(result.others,
                                [](const ScoredPlan& e) { return e.baseline.empty(); });
}

}  // namespace parapipe
