#include "runtime/worker.h"

#include <future>

#include "base/clock.h"
#include "base/spin.h"
#include "platform/cpus.h"
#include "schedule/cost_model.h"

namespace parapipe {

std::unique_lock<std::mutex> lock_without_sleeping(std::mutex& mutex) {
  constexpr int kTries = 200;
  for (int i = 0; i < kTries; ++i) {
    if (mutex.try_lock()) return {mutex, std::adopt_lock};
    relax();
  }
  return std::unique_lock(mutex);
}

Worker::Worker(int cpu, bool drives_an_accelerator) {
  std::packaged_task<void()> pin([=] {
    pin_this_thread(cpu);
    // Otherwise an accelerator would stand idle behind its driver core's own task.
    if (drives_an_accelerator) ask_for_a_short_time_slice();
  });
  std::future<void> pinned = pin.get_future();
  thread_ = std::thread([this, pin = std::move(pin)]() mutable {
    pin();
    while (Job* job = wait_for_job()) job->run();
  });

  try {
    pinned.get();
  } catch (...) {
    push(nullptr);
    thread_.join();
    throw;
  }
}

Worker::~Worker() {
  push(nullptr);
  thread_.join();
}

bool Worker::withdraw(Job& job) {
  const std::unique_lock lock = lock_without_sleeping(mutex_);
  if (std::erase(jobs_, &job) == 0) return false;
  --waiting_;
  return true;
}

void Worker::push(Job* job) {
  {
    const std::unique_lock lock = lock_without_sleeping(mutex_);
    jobs_.push_back(job);
    ++waiting_;
  }
  waiting_.notify_one();
}

Worker::Job* Worker::wait_for_job() {
  const double spin_until_ms = now_ms() + kLongestSpinMs;
  while (waiting_ == 0 && expectations_.load(std::memory_order_relaxed) > 0 &&
         now_ms() < spin_until_ms) {
    relax();
  }

  while (true) {
    waiting_.wait(0);
    const std::unique_lock lock = lock_without_sleeping(mutex_);
    if (jobs_.empty()) continue;  // the job was withdrawn

    Job* job = jobs_.front();
    jobs_.pop_front();
    --waiting_;
    return job;
  }
}

}  // namespace parapipe
