// What the pipelines that share a chip have in common: one lock, and one Scheduler.
//
// The worker that ends a task takes the lock, tells the scheduler, and posts the jobs that can now
// start, whichever pipeline they belong to. There is no scheduler thread, so starting a task costs
// at most one wake-up. Pieces run outside the lock.
#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <vector>

#include "base/shared_objects.h"
#include "schedule/scheduler.h"

namespace parapipe {

class RunningLane;

/// Everything here needs `mutex` to be held.
struct Executor {
  std::mutex mutex;
  Scheduler scheduler;
  /// By the scheduler's numbers. Those of a closed pipeline are null.
  std::vector<RunningLane*> lanes;

  /// How many frames have left their lanes, for a thread that serves several pipelines.
  int64_t frames_left = 0;
  std::condition_variable frame_has_left;

  /// Posts every task that can start, and tells the workers whether to spin. The tasks have been
  /// ready since `ready_ms`.
  void dispatch(double ready_ms);
};

/// Pipelines that are given copies of one of these share an executor. In a forked child they share
/// a new one, since the parent's may have been locked.
class SharedExecutor {
 public:
  std::shared_ptr<Executor> get() const {
    return by_process_->get(fork_generation(), [] { return std::make_shared<Executor>(); });
  }

 private:
  using ByProcess = SharedObjects<int, Executor>;
  std::shared_ptr<ByProcess> by_process_ = std::make_shared<ByProcess>();
};

}  // namespace parapipe
