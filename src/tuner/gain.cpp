#include "tuner/gain.h"

#include <cmath>

#include "tuner/result.h"

namespace parapipe {
namespace {

/// What a call from Python spends on its way to a worker and back, which trials do not include.
constexpr double kSessionCallMs = 0.1;

double noise_of(const Measurement& figures) {
  constexpr double kNoiseWithoutSpread = 0.15;
  if (!figures.has_spread()) return std::max(figures.spread, kNoiseWithoutSpread);

  // The median of more trials is surer than any one of them.
  return figures.spread * std::sqrt(1.0 * Measurement::kTrialsForSpread / figures.trials);
}

Speedup in_latency(const Measurement& ours, const Measurement& theirs, double extra_ms = 0) {
  return {theirs.latency_ms / (ours.latency_ms + extra_ms), noise_between(ours, theirs)};
}

const Measurement* measurement_of_end(const std::vector<ScoredPlan>& front, const char* end) {
  const auto found =
      std::ranges::find_if(front, [&](auto& plan) { return contains(plan.ends, end); });
  return found == front.end() || !found->measured ? nullptr : &*found->measured;
}

}  // namespace

double noise_between(const Measurement& a, const Measurement& b) {
  constexpr double kLeastNoise = 0.03;
  return std::max({kLeastNoise, noise_of(a), noise_of(b)});
}

std::optional<Gain> gain_over_defaults(const std::vector<ScoredPlan>& front,
                                       const std::vector<ScoredPlan>& others, bool to_order) {
  const Measurement* quickest = measurement_of_end(front, "latency");
  const Measurement* busiest = measurement_of_end(front, "throughput");
  const auto defaults = std::ranges::find_if(others, [](auto& other) { return !other.plan; });
  if (quickest == nullptr || defaults == others.end() || !defaults->measured) return std::nullopt;

  const Measurement& theirs = *defaults->measured;
  Gain gain{.baseline = defaults->name,
            .latency = in_latency(*quickest, theirs),
            .throughput = {busiest->fps / theirs.fps, noise_between(*busiest, theirs)}};
  for (const auto* plans : {&front, &others}) {
    for (const ScoredPlan& plan : *plans) {
      if (plan.baseline != kUsualFallback || !plan.measured) continue;
      const Speedup over = in_latency(*quickest, *plan.measured);
      if (!gain.over_fallback || over.ratio < gain.over_fallback->ratio) gain.over_fallback = over;
    }
  }

  // Most programs make one call at a time, and those must not become slower.
  const Speedup of_a_call = in_latency(*quickest, theirs, kSessionCallMs);
  gain.helps_a_session =
      to_order || of_a_call.is_gain() || (of_a_call.ratio >= 1 && gain.throughput.is_gain());
  return gain;
}

}  // namespace parapipe
