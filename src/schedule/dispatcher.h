// The rules for which task of a lane starts when. The simulator and the runtime both drive this
// class, one with events and one with threads, so a prediction and a run cannot disagree on them.
//
// - A task is ready when its inputs have arrived and its turn has come. Within a stage, tasks that
//   share a unit take turns in listed order, frame after frame.
// - Ready tasks are taken by frame, oldest first, and then in listed order.
// - A task takes all its units at once. While it waits for one, no later task takes the others.
#pragma once

#include <cstdint>
#include <vector>

#include "base/grid.h"
#include "formats/plan.h"

namespace parapipe {

/// One task of one frame. Frames are numbered within the lane, from 0.
struct Job {
  int64_t frame;
  int task;

  auto operator<=>(const Job&) const = default;
};

/// Not thread safe. Allocates nothing after construction. Frames leave in order of admission.
class Dispatcher {
 public:
  /// `inputs` is the lane's task graph.
  Dispatcher(const Lane& lane, const Dag& inputs, const PlanScope& scope);

  int frames_in_flight() const { return static_cast<int>(admitted_ - left_); }
  bool has_room() const { return frames_in_flight() < capacity_; }
  bool is_busy(int unit) const { return busy_[unit]; }
  /// Returns the new frame's number. There must be room.
  int64_t admit();
  /// The outputs of one of the job's predecessors in the task graph have reached it.
  void arrive(Job job) { count_down(job); }
  /// Frees the job's units. Returns whether that was its frame's last task.
  bool finish(Job job);

  /// Calls `start(job)` for each job that can start now, and marks its units busy.
  template <typename Start>
  void dispatch(Start&& start) {
    UnitSet claimed = busy_;  // also the units that an earlier job is waiting for
    size_t still_waiting = 0;
    for (const Job job : ready_) {
      const UnitSet& units = tasks_[job.task].units;
      if ((claimed & units).none()) {
        busy_ |= units;
        start(job);
      } else {
        ready_[still_waiting++] = job;
      }
      claimed |= units;
    }
    ready_.resize(still_waiting);
  }

 private:
  struct TaskRules {
    UnitSet units;
    /// Admission, inputs and turns: how many events a job of this task waits for.
    int awaited = 1;
    /// Whose turn comes when this task ends. `frame` is 0 for the same frame and 1 for the next.
    std::vector<Job> turns;
  };

  int slot(int64_t frame) const { return static_cast<int>(frame % (capacity_ + 1)); }
  /// Prepares the frame's slot, with every event still to come.
  void reset(int64_t frame);
  /// One of the events that the job waits for has happened. After the last, the job is ready.
  void count_down(Job job);

  int capacity_;
  std::vector<TaskRules> tasks_;
  /// By slot and task: how many events the job still waits for. Each frame in flight has a slot.
  /// There is one more, since a frame gives turns to the next before that one is admitted.
  Grid<int> awaited_;
  /// By slot: how many of the frame's tasks have not ended.
  std::vector<int> unfinished_;
  std::vector<Job> ready_;  // sorted
  UnitSet busy_;
  int64_t admitted_ = 0;
  int64_t left_ = 0;
};

}  // namespace parapipe
