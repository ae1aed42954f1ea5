// One lane of a loaded plan: its frames in flight, and the workers that run their tasks.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "runtime/executor.h"
#include "runtime/lane_values.h"
#include "runtime/outcome.h"
#include "runtime/plan_set.h"
#include "runtime/worker.h"

namespace parapipe {

/// The names of the inputs with defaults that a frame feeds. It is usually empty.
using FedDefaults = std::vector<std::string>;

/// A submitted frame, until its outcome is taken.
struct Flight {
  Frame inputs;
  Frame into;
  OutputUse use = OutputUse::kKeep;
  /// Whether a newer frame may replace it while it waits for a lane.
  bool is_live = false;
  FedDefaults fed;
  Outcome outcome;
  bool finished = false;
  bool available = false;
};

/// What a lane needs of its pipeline.
class LaneOwner {
 public:
  /// Is called with the executor's lock held, when a frame has left its lane.
  virtual void retire(Flight& flight, double at_ms) = 0;

  /// It is notified after that, and after any task of a lane that has been stopped.
  std::condition_variable changed;
  /// The lanes may be destroyed only while this is 0.
  std::atomic<int> tasks_with_workers = 0;

 protected:
  ~LaneOwner() = default;
};

/// Unless they say otherwise, its methods need the executor's lock.
class RunningLane {
 public:
  /// Needs no lock. The plan must outlive the lane.
  RunningLane(Executor& executor, LaneOwner& owner, const RunnablePlan& plan, int index);
  RunningLane(const RunningLane&) = delete;
  RunningLane& operator=(const RunningLane&) = delete;

  /// The lane's share of the plan's programs, with room for its frames.
  struct Compiled {
    std::shared_ptr<const Programs> programs;
    LaneValues values;
  };
  /// Needs no lock.
  Compiled prepare(std::shared_ptr<const Programs> programs) const;
  void add(const FedDefaults& fed, Compiled compiled);
  bool can_run(const FedDefaults& fed) const { return compiled_.contains(fed); }

  /// Makes the lane known to the scheduler, and returns its number there.
  int join(int stream);
  /// The lane must have room.
  void admit(std::shared_ptr<Flight> flight);

  /// These two are for the executor.
  void post(Job job, double ready_ms);
  void update_spinning();

  /// For a stream that the scheduler has stopped. It cancels the running tasks, and takes back
  /// those that wait for a worker, which may be busy with another runner's task for any length of
  /// time.
  void stop();
  bool has_a_running_task() const { return running_tasks_ > 0; }

 private:
  /// The lane's use of a unit that leads tasks. A team's other units are served by team threads.
  /// The scheduler gives a unit one task at a time, so the task can be held here.
  struct LeadingUnit final : Worker::Job {
    void run() override { lane->run_task(*this); }

    RunningLane* lane = nullptr;
    std::string name;
    int number = kNone;  // the scheduler's
    std::shared_ptr<Worker> worker;
    bool expects_a_task = false;

    /// An accelerator's worker must not spin, since its core is there for other tasks.
    bool may_spin = true;

    parapipe::Job job{};
    double ready_ms = 0;

    /// The tasks of a frame that has failed still pass through the scheduler, but do not compute.
    bool skips = false;
  };

  struct Slot {
    std::shared_ptr<Flight> flight;
    LaneValues* values = nullptr;
  };

  int slot_of(int64_t frame) const { return static_cast<int>(frame % lane_.frames_in_flight); }
  void run_task(const LeadingUnit& unit);
  std::string failure(int index, const char* cause) const;
  void retire(int slot, double at_ms);

  Executor& executor_;
  LaneOwner& owner_;
  const PlanScope& scope_;
  const Lane& lane_;
  const int index_;
  int number_ = kNone;  // the scheduler's

  std::vector<std::string> operator_names_;
  Dag task_graph_;
  std::deque<LeadingUnit> units_;
  std::vector<LeadingUnit*> leader_of_;  // by processor

  std::map<FedDefaults, Compiled> compiled_;
  std::vector<Slot> slots_;
  int running_tasks_ = 0;
  bool is_stopped_ = false;
};

}  // namespace parapipe
