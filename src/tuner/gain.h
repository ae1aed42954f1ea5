// What tuning has gained over running the model as its users do without parapipe.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "formats/plan.h"

namespace parapipe {

struct ScoredPlan;

/// How many times as fast one measured plan is as another.
struct Speedup {
  double ratio = 1;
  /// The fraction by which the ratio may be off by chance.
  double noise = 0;

  bool is_gain() const { return ratio > 1 + noise; }
  bool is_loss() const { return ratio < 1 / (1 + noise); }
};

struct Gain {
  /// The name of the baseline.
  std::string baseline;
  /// Of the plan for latency, one frame at a time, and of the plan for throughput.
  Speedup latency;
  Speedup throughput;
  /// The same latency against an accelerator with the rest of the model on the CPU, if there is
  /// one.
  std::optional<Speedup> over_fallback;
  /// Whether a session should take these plans in place of the baseline.
  bool helps_a_session = false;
};

/// The fraction by which two measurements can differ by chance.
double noise_between(const Measurement& a, const Measurement& b);

/// Nothing if the front or the engine's defaults were not measured. If the plans were made
/// `to_order`, under limits or exclusions, the user wants them even if they are slower.
std::optional<Gain> gain_over_defaults(const std::vector<ScoredPlan>& front,
                                       const std::vector<ScoredPlan>& others, bool to_order);

}  // namespace parapipe
