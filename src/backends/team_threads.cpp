#include "backends/team_threads.h"

#include "base/base.h"
#include "base/warning.h"
#include "platform/cpus.h"

namespace parapipe {

TeamThreads::Handle TeamThreads::start(int cpu, std::function<void()> work) {
  const std::scoped_lock lock(mutex_);
  return threads_.emplace(threads_.end(), [cpu, work = std::move(work)] {
    try {
      pin_this_thread(cpu);
    } catch (const RunError& error) {
      // The engine waits for this thread, so it must go on wherever it is.
      warn_once("pinning", error.what());
    }
    work();
  });
}

void TeamThreads::join(Handle thread) {
  thread->join();
  const std::scoped_lock lock(mutex_);
  threads_.erase(thread);
}

int TeamThreads::count() const {
  const std::scoped_lock lock(mutex_);
  return isize(threads_);
}

}  // namespace parapipe
