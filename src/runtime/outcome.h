// What becomes of a frame.
#pragma once

#include <parapipe/tensor.h>

#include <cstdint>
#include <string>
#include <vector>

#include "base/base.h"

namespace parapipe {

/// One task of one frame, as it really ran. Times are those of now_ms().
struct TaskRun {
  int64_t frame;
  int lane;
  int task;
  /// The CPU that the worker found itself on.
  int cpu;
  /// When it had all its inputs and units, and so could have started.
  double ready_ms;
  double start_ms;
  double end_ms;
};

/// A frame that is only timed can free its outputs as soon as it is finished. Otherwise they pile
/// up while a quick lane runs ahead of a slow one, since outcomes leave in order.
enum class OutputUse { kKeep, kDiscard };

/// What became of one frame.
struct Outcome {
  /// Frames count from 0 in the order of submission.
  int64_t frame = 0;
  /// Empty if the frame failed, or if they were discarded.
  Frame outputs;
  /// Empty unless the frame failed.
  std::string error;
  /// Whether a newer frame replaced it while it waited for a lane. Its error then says so too.
  bool is_dropped = false;
  /// Which of the pipeline's plans ran it, and which of that plan's lanes.
  int plan = 0;
  int lane = kNone;
  /// When it was handed in, when a lane took it, and when it and all earlier frames were finished.
  double handed_in_ms = 0;
  double admitted_ms = 0;
  double delivered_ms = 0;
  std::vector<TaskRun> runs;
};

}  // namespace parapipe
