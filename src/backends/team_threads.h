// The threads that compute on a team's cores beside its worker.
#pragma once

#include <functional>
#include <list>
#include <thread>

#include "base/fork.h"

namespace parapipe {

/// Starts and holds the pinned threads that engines borrow. Thread safe.
class TeamThreads {
 public:
  using Handle = std::list<std::thread>::iterator;

  /// Runs `work` on a new thread that is pinned to `cpu`.
  Handle start(int cpu, std::function<void()> work);

  /// Waits until that work has returned. Call it once for each thread.
  void join(Handle thread);

  /// How many have been started and not yet joined.
  int count() const;

 private:
  mutable ForkSafeMutex mutex_;
  std::list<std::thread> threads_;
};

}  // namespace parapipe
