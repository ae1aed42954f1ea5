// The rules for which task starts when, among the lanes of several streams that share units. Each
// lane's Dispatcher says which of its tasks are ready, and this class chooses among those. The
// runtime and the simulator of workloads both drive it.
//
// - The frame with the earliest deadline goes first. A task is never interrupted, so a more urgent
//   frame takes over when the running task ends.
// - A stream has a claim only to its own rate. A frame that comes sooner than that allows gets its
//   deadline from when it should have come, and has no claim until then.
// - Frames without a claim, among them all those of a stream that has no rate, get what is left.
//   Their streams take turns, task by task.
// - A frame that has missed its deadline gets a second one, as much later again. Otherwise one
//   slow moment would make the frames of all streams late, one after another. If it misses that
//   too, its stream cannot keep up, and it goes after all frames that may still be on time.
#pragma once

#include <compare>
#include <deque>
#include <span>
#include <string>
#include <vector>

#include "formats/workload.h"
#include "schedule/dispatcher.h"

namespace parapipe {

/// How a stream's frames come, and how soon they are needed. The default is a runner by itself.
struct Pace {
  /// The mean time between frames. It is infinite if the stream has no rate.
  double period_ms = kInfinity;
  /// A frame that takes longer has missed its deadline.
  double deadline_ms = kInfinity;
  /// The time within which the scheduler tries to finish a frame. It is the deadline, unless there
  /// is none or a frame would be dropped sooner.
  double allowed_ms = kInfinity;
  /// How many frames may come at once, and so how many may wait before one is dropped.
  int burst = 1;

  bool has_rate() const { return period_ms < kInfinity; }
};

/// For a stream whose plan has so many frames in flight, in all its lanes together.
Pace pace_of(const StreamSpec& stream, int frames_in_flight);

/// Not thread safe. Streams, lanes and units are numbered in the order in which they are added.
class Scheduler {
 public:
  int add_stream(const Pace& pace);
  /// `tasks` is the lane's task graph, which must last until the stream is stopped. Units of the
  /// same name are one unit, whatever their scopes.
  int add_lane(int stream, const Lane& lane, const Dag& tasks, const PlanScope& scope);
  /// No further task of the stream will start. Those that have started must still finish().
  void stop(int stream) { streams_[stream].is_stopped = true; }
  /// Forgets when earlier frames came, for a simulation that sets its clock back, or after a
  /// warm-up.
  void forget_rates();

  /// Of these lanes of one stream, the one that should take its next frame, or kNone if all are
  /// full. It is the first of those that other streams hold up least.
  int lane_for_next_frame(std::span<const int> lanes, double handed_in_ms) const;
  /// Returns the frame's number within the lane, which must have room.
  int64_t admit(int lane, double handed_in_ms, double now_ms);
  /// Frees the job's units. Returns whether that was its frame's last task.
  bool finish(int lane, Job job);

  /// Calls `start(lane, job)` for each job that can start now, and marks its units busy.
  template <typename Start>
  void dispatch(double now_ms, Start&& start) {
    list_ready_jobs(now_ms);
    UnitClaims claims(busy_);
    for (const ReadyJob& ready : ready_) {
      ScheduledLane& lane = lanes_[ready.lane];
      if (!claims.take(lane.units[ready.processor])) continue;
      streams_[lane.stream].latest_turn = ++turns_;
      start(ready.lane, lane.dispatcher.take_ready(ready.processor));
    }
  }

  int frames_in_flight(int lane) const { return lanes_[lane].dispatcher.frames_in_flight(); }
  int unit_named(const std::string& name) const { return index_of(unit_names_, name); }
  bool is_busy(int unit) const { return busy_[unit]; }

 private:
  struct ScheduledStream {
    Pace pace;
    /// When its next frame would come, if all had kept to the rate.
    double next_frame_ms = -kInfinity;
    int capacity = 0;
    int64_t admitted = 0;
    int64_t latest_turn = 0;
    bool is_stopped = false;
  };

  struct ScheduledFrame {
    /// Counts the frames of its stream.
    int64_t number = 0;
    /// From when it has a claim.
    double release_ms = kInfinity;
  };

  struct ScheduledLane {
    int stream;
    const Dag& tasks;
    Dispatcher dispatcher;
    std::vector<int> processors;  // by task
    std::vector<UnitSet> units;   // by processor
    UnitSet all_units;
    std::vector<ScheduledFrame> frames;  // by slot
    /// Of the frame that was admitted last.
    double latest_deadline_ms = kInfinity;
  };

  enum class Standing { kHasClaim, kIsFarBehind, kHasNoClaim };

  /// The least goes first.
  struct ReadyJob {
    Standing standing;
    /// A frame with a claim has only the first of these two, and any other only the second.
    double deadline_ms;
    int64_t latest_turn;
    int stream;
    int64_t frame;
    int task;
    int lane;
    int processor;

    auto operator<=>(const ReadyJob&) const = default;
  };

  /// With the deadline that a frame has now, if it has a claim.
  static std::pair<Standing, double> standing_of(double release_ms, double allowed_ms,
                                                 double now_ms);
  void list_ready_jobs(double now_ms);

  std::vector<ScheduledStream> streams_;
  std::deque<ScheduledLane> lanes_;
  std::vector<std::string> unit_names_;
  UnitSet busy_;
  int64_t turns_ = 0;
  /// It is kept between calls only so that they allocate nothing.
  std::vector<ReadyJob> ready_;
};

}  // namespace parapipe
