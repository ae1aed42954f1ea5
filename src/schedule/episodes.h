// The event loop behind forecast.h: streams whose frames come at their rates for a short while, on
// a chip that starts and ends idle.
#pragma once

#include <deque>
#include <vector>

#include "schedule/forecast.h"

namespace parapipe {

class Episodes {
 public:
  /// What has been seen of one stream in all the episodes so far.
  struct Tally {
    std::vector<double> latencies_ms;
    /// The time that its frames have spent in their lanes.
    double in_lanes_ms = 0;
    /// By lane: how many frames it has run, and what contention has added to their tasks.
    std::vector<int> frames;
    std::vector<double> contention_ms;
  };

  /// All three must outlive this.
  Episodes(const Workload& streams, const Assignment& lanes, const ForecastRequest& request);

  /// Each stream's first frame comes at its phase. Further ones come until `length_ms`, and the
  /// episode ends when all have left. A stream with no rate always has a frame waiting until then,
  /// unless it has had `most_frames`. The tasks are appended to `timeline`, if that is not null.
  void run(const std::vector<double>& phases_ms, double length_ms, int most_frames,
           std::vector<StreamTaskTime>* timeline);

  const Pace& pace(int stream) const { return streams_[stream].pace; }
  const Tally& tally(int stream) const { return streams_[stream].tally; }
  int64_t finished_jobs() const { return finished_jobs_; }

 private:
  struct SimulatedFrame {
    double handed_in_ms = 0;
    double admitted_ms = 0;
    bool is_finished = false;
  };

  struct SimulatedStream {
    Pace pace;
    std::vector<int> lanes;
    std::vector<int> followers;
    Tally tally;

    /// Those whose results have not left, oldest first. The last `waiting` have no lane yet.
    std::deque<SimulatedFrame> frames;
    int waiting = 0;

    /// These count within the episode.
    double next_frame_ms = kInfinity;
    int handed_in = 0;
    int delivered = 0;
  };

  struct SimulatedLane {
    const CostedLane* costs;
    int stream;
    int position;  // among its stream's lanes

    /// By slot, the frame's number within its stream and episode. By slot and task, when the last
    /// of its inputs so far arrives.
    std::vector<int> frames;
    Grid<double> inputs_ms;

    int slot(int64_t frame) const { return static_cast<int>(frame % isize(frames)); }
  };

  struct RunningTask {
    int lane;
    Job job;
    double start_ms;
    double end_ms;
    /// The factor of contention that the time of its end allows for, and what that has added.
    double contention = 1;
    double contention_ms = 0;
  };

  void hand_in(int stream);
  void admit_waiting_frames(int stream);
  void start_task(int lane_index, Job job);
  void apply_contention();
  void end_task(const RunningTask& task);
  void deliver(int stream);
  double next_event_ms() const;

  const Workload& specs_;
  const double slowdown_;
  Scheduler scheduler_;
  std::vector<SimulatedStream> streams_;
  std::vector<SimulatedLane> lanes_;
  bool has_contention_ = false;

  double now_ms_ = 0;
  std::vector<RunningTask> running_;
  /// By unit.
  std::vector<double> driving_until_ms_;
  std::vector<StreamTaskTime>* timeline_ = nullptr;
  int64_t finished_jobs_ = 0;
};

}  // namespace parapipe
