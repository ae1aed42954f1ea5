// Profiling a model, and the whole of tuning it.
#pragma once

#include <optional>

#include "frames/sample_frames.h"
#include "planner/options.h"
#include "runtime/setup.h"
#include "tuner/result.h"

namespace parapipe {

/// The default time limits.
inline constexpr double kPlanSeconds = 25;
inline constexpr double kTuneSeconds = 60;

struct Tuning {
  Platform platform;

  /// The frames to measure with. If there are none, they are seeded random values.
  GivenFrames input;

  /// The error allowed in a plan's outputs, as in compare().
  std::optional<double> tolerance;

  /// Its deadline is for the whole of tuning.
  SearchOptions search;
};

/// Measures the model on this machine. Whatever makes the table less trustworthy, such as a busy
/// machine or too little time, is reported to `progress` as a warning.
CostTable profile(const Model& model, const Platform& platform, const GivenFrames& input,
                  const Deadline& deadline, const Progress& progress);

/// Estimates the model's costs on the platform's SoC, which need not be this machine.
CostTable profile_modelled(const Model& model, const Platform& platform, const GivenFrames& input);

/// Refuses a limit on power now, rather than after profiling, if there will be no energies.
void require_energies_if_limited(const Tuning& options);

/// Profiles, searches, then checks and measures the finalists beside the baselines. The front is
/// chosen by the measurements. An interrupt after profiling returns the best known so far.
TuneResult tune(const Model& model, const Tuning& options);

}  // namespace parapipe
