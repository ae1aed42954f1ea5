// Measures a plan's latency and frame rate, either in its steady state with frames always waiting,
// or with frames that arrive at a set rate.
#pragma once

#include <functional>
#include <vector>

#include "runtime/pipeline.h"

namespace parapipe {

/// How one unit spent its time during a trial. For the rest of the trial it had nothing to do.
struct UnitTime {
  double computing_ms = 0;
  /// The dispatch overhead: the total time from when each task could start until it did.
  double dispatch_ms = 0;
};

/// The result of one uninterrupted period of measuring.
struct Trial {
  /// The latency of each counted frame, from when a lane took it until its result was delivered.
  std::vector<double> latencies_ms;
  /// The lane that ran each of those frames.
  std::vector<int> lanes;
  double fps = 0;
  double elapsed_ms = 0;
  /// The times of each unit of the plan's scope.
  std::vector<UnitTime> units;
  /// The time that each processor spent computing.
  std::vector<double> busy_ms;
  /// By lane and task, its time in all the counted frames together. Only measure_trial() and
  /// measure_one_frame() give it.
  std::vector<std::vector<double>> task_ms;
  /// The number of frames that were dropped, which only measure_at_rate() does.
  int dropped = 0;
};

/// A trial lasts until it has counted at least `frames` frames and has run for more than `ms`.
struct TrialLength {
  int frames = 1;
  double ms = 0;
};

/// Measures the steady state by feeding `frames` over and over, as fast as the pipeline takes them.
/// The first frames only fill the lanes, and are not counted. If `runs` is given, the task runs of
/// the counted frames are appended to it. Throws RunError if a frame fails.
Trial measure_trial(Pipeline& pipeline, const std::vector<Frame>& frames, TrialLength length,
                    std::vector<TaskRun>* runs = nullptr);

/// Measures a function that processes one frame at a time, such as an engine running the uncut
/// model. Its first call is a warm-up, and is not counted.
Trial measure_trial(const std::function<void(const Frame&)>& run, const std::vector<Frame>& frames,
                    TrialLength length);

/// A frame that is this slow takes as long alone as it does in the steady state.
constexpr double kSlowFrameMs = 40;

/// Measures one frame in each lane, with no warm-up. This takes a quarter of the time of the
/// shortest steady trial, and is meant for slow frames. Each lane must take one frame at a time.
Trial measure_one_frame(Pipeline& pipeline, const Frame& frame,
                        std::vector<TaskRun>* runs = nullptr);

/// Some engines' threads spin on after a run, for a tenth of a second on a slow core. That would
/// halve the speed of whoever has the next trial, so this waits for the process to fall idle.
void wait_until_idle();

/// Describes a source that delivers `frames` frames at a steady rate, like a camera.
struct Arrivals {
  double fps;
  int frames;
  /// Whether a frame that is still waiting for a lane is dropped when the next one arrives.
  bool drops;
};

/// Measures the pipeline with frames that arrive at a set rate. Each latency counts from when its
/// frame was due, so a plan that cannot keep up shows its growing queue.
Trial measure_at_rate(Pipeline& pipeline, const std::vector<Frame>& frames,
                      const Arrivals& arrivals, std::vector<TaskRun>* runs);

/// Combines several trials of one plan. They must have at least one frame between them.
Measurement summarise(const std::vector<Trial>& trials);

/// The mean time of each task over those trials, lane after lane. It is empty if some lane has had
/// no counted frame.
std::vector<double> mean_task_ms(const std::vector<Trial>& trials);

}  // namespace parapipe
