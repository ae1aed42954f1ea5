// The rules for which task of a lane starts when. The simulator and the runtime both drive this
// class, one with events and one with threads, so a prediction and a run cannot disagree on them.
// Where lanes may share units, as in the runtime, scheduler.h chooses among their ready tasks.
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

/// Hands out units to ready jobs, which must ask in the order of their priority.
class UnitClaims {
 public:
  explicit UnitClaims(UnitSet& busy) : busy_(busy), claimed_(busy) {}

  /// Marks the units busy, unless one of them is busy already or an earlier job waits for it.
  bool take(const UnitSet& units) {
    const bool are_free = (claimed_ & units).none();
    if (are_free) busy_ |= units;
    claimed_ |= units;
    return are_free;
  }

 private:
  UnitSet& busy_;
  UnitSet claimed_;
};

/// Not thread safe. Allocates nothing after construction. Frames leave in order of admission.
class Dispatcher {
 public:
  /// `inputs` is the lane's task graph.
  Dispatcher(const Lane& lane, const Dag& inputs, const PlanScope& scope);

  int frames_in_flight() const { return static_cast<int>(admitted_ - left_); }
  bool has_room() const { return frames_in_flight() < capacity_; }
  /// Returns the new frame's number. There must be room.
  int64_t admit();
  /// The outputs of one of the job's predecessors in the task graph have reached it.
  void arrive(Job job) { count_down(job); }
  /// Frees the job's units. Returns whether that was its frame's last task.
  bool finish(Job job);

  /// Calls `start(job)` for each job that can start now, and marks its units busy.
  template <typename Start>
  void dispatch(Start&& start) {
    // Only a processor's first ready job can start, and its others claim the same units. So the
    // time that this takes does not grow with the number of jobs that wait.
    std::ranges::sort(wanted_, {}, [&](int processor) { return queues_[processor].jobs.front(); });

    UnitClaims claims(busy_);
    size_t still_wanted = 0;
    for (const int processor : wanted_) {
      Queue& queue = queues_[processor];
      if (claims.take(queue.units)) start(queue.take_first());
      if (!queue.jobs.empty()) wanted_[still_wanted++] = processor;
    }
    wanted_.resize(still_wanted);
  }

  /// These stand in for dispatch(), for a caller that hands out the units itself.
  const std::vector<int>& processors_with_ready_jobs() const { return wanted_; }
  Job first_ready(int processor) const { return queues_[processor].jobs.front(); }
  Job take_ready(int processor);

 private:
  /// The ready jobs of one processor.
  struct Queue {
    UnitSet units;
    /// A heap, with the job whose turn is first at the front.
    std::vector<Job> jobs;

    Job take_first();
  };

  struct TaskRules {
    int processor = 0;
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
  /// By processor.
  std::vector<Queue> queues_;
  /// The processors that have a ready job.
  std::vector<int> wanted_;
  UnitSet busy_;
  int64_t admitted_ = 0;
  int64_t left_ = 0;
};

}  // namespace parapipe
