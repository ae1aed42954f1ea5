// Timing a plan in its steady state, with frames always waiting.
#pragma once

#include <functional>
#include <vector>

#include "runtime/pipeline.h"

namespace parapipe {

/// How one unit spent a measurement. The rest of the time it waited.
struct UnitTime {
  double computing_ms = 0;
  /// From the moment that a task could start until it did.
  double dispatch_ms = 0;
};

/// One unbroken stretch of measuring.
struct Trial {
  /// From admission to delivery.
  std::vector<double> latencies_ms;
  /// The lane of each of those frames.
  std::vector<int> lanes;
  double fps = 0;
  double elapsed_ms = 0;
  std::vector<UnitTime> units;
  /// By processor.
  std::vector<double> busy_ms;
  int dropped = 0;
};

struct TrialLength {
  /// The trial lasts until it has both this many frames and this much time.
  int frames = 1;
  double ms = 0;
};

/// Streams `frames` round and round. Each lane's first frames fill it and are not counted. If
/// `runs` is given, the runs of the counted frames are appended. Throws RunError if a frame fails.
Trial measure_trial(Pipeline& pipeline, const std::vector<Frame>& frames, TrialLength length,
                    std::vector<TaskRun>* runs = nullptr);

/// The same for something that takes one frame at a time.
Trial measure_trial(const std::function<void(const Frame&)>& run, const std::vector<Frame>& frames,
                    TrialLength length);

struct Arrivals {
  double fps;
  int frames;
  /// Whether a frame that still waits is dropped when the next comes.
  bool drops;
};

/// As a camera would feed it. Latencies count from when each frame was due, so queueing shows.
Trial measure_at_rate(Pipeline& pipeline, const std::vector<Frame>& frames,
                      const Arrivals& arrivals, std::vector<TaskRun>* runs);

Measurement summarise(const std::vector<Trial>& trials);

}  // namespace parapipe
