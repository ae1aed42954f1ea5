// Comparing a plan's outputs with the uncut model's.
#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "runtime/pipeline.h"

namespace parapipe {

/// The result of comparing a plan's outputs with the expected ones.
struct Verdict {
  /// Empty if all outputs agree.
  std::string problem;
  /// The first frame and output that differ.
  int frame = kNone;
  std::string tensor;
  int lane = kNone;
  /// The largest error seen, as a fraction of that output's largest element.
  double relative_error = 0;
  int frames_checked = 0;
};

/// The uncut model's outputs for some frames, from the reference backend at its default settings.
class Reference {
 public:
  /// `tolerance` is as in compare(). Throws RunError if the uncut model fails on a frame.
  Reference(Compiler& compiler, std::vector<Frame> frames, std::optional<double> tolerance);

  /// Streams the frames, again and again until each place in the pipeline has been used twice.
  Verdict check(Pipeline& pipeline) const;

 private:
  std::vector<std::string> outputs_;
  std::vector<Frame> frames_;
  std::vector<Frame> expected_;
  /// Outputs that differ between two runs of the uncut model, as random ones do.
  std::set<std::string> unrepeatable_;
  std::optional<double> tolerance_;
};

/// Runs one frame of the compiler's model with every tensor between tasks made an output, to find
/// the first of them that differs from the uncut model's.
Verdict find_first_difference(Compiler& compiler, const PlanScope& scope, const Lane& lane,
                              const Frame& frame, std::optional<double> tolerance);

}  // namespace parapipe
