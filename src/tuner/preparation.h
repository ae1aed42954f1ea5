// The first step of profiling and of tuning: loading the model once and running it, to see whether
// it is valid, and what the later steps will take.
#pragma once

#include <optional>

#include "frames/sample_frames.h"
#include "runtime/setup.h"
#include "tuner/workbench.h"

namespace parapipe {

/// Owns what a Workbench refers to.
class Preparation {
 public:
  /// It takes up to `most_frames` frames from `input`, or random ones if that is empty. Throws
  /// InputError if the model cannot be loaded, and RunError if it fails or does not fit in memory.
  Preparation(const Model& model, const Platform& platform, const GivenFrames& input,
              int most_frames, const Deadline& deadline, const Progress& progress);
  Preparation(const Preparation&) = delete;
  Preparation& operator=(const Preparation&) = delete;

  Workbench workbench() { return {compiler_, machine_, frames_, *plans_, *watch_, progress_}; }

  /// The most memory that the process should hold.
  double most_mb() const { return most_mb_; }

 private:
  FrameFunction measure_loading(const std::optional<double>& chosen_limit_mb);
  void measure_running(const FrameFunction& run, bool is_random_frame, const Deadline& deadline);
  int affordable_frames(int most_frames, const Deadline& deadline) const;
  void report_setting(bool is_random_frame) const;

  const Progress& progress_;
  Compiler compiler_;
  Machine machine_;
  Footprint footprint_;
  double most_mb_ = 0;
  std::vector<Frame> frames_;
  std::optional<LoadedPlans> plans_;
  std::optional<MachineWatch> watch_;
};

}  // namespace parapipe
