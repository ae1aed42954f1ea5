// The insides of a Runner, which a Deployment makes too.
#pragma once

#include <parapipe/runner.h>

#include <atomic>

#include "base/fork.h"
#include "runtime/feed.h"

namespace parapipe {

struct Runner::Impl {
  /// The parts that belong to one process, since they have threads and locks.
  struct OfProcess {
    OfProcess(std::unique_ptr<Pipeline> started, WhenFull when_full)
        : pipeline(std::move(started)), feed(*pipeline, when_full) {}

    const int generation = fork_generation();
    const std::unique_ptr<Pipeline> pipeline;
    /// Serves submit() and take(). run() and map() use the pipeline directly.
    Feed feed;

    bool is_inherited() const { return generation != fork_generation(); }
  };

  Impl(std::unique_ptr<Pipeline> started, WhenFull given_when_full)
      : when_full(given_when_full), latest(new OfProcess(std::move(started), when_full)) {}
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;

  ~Impl() {
    if (!latest.load()->is_inherited()) delete latest.load();
  }

  /// In a forked child, the first call makes the child's own parts with `copy`.
  OfProcess& here(std::unique_ptr<Pipeline> (Pipeline::*copy)() const = &Pipeline::copy_for_child) {
    if (!latest.load()->is_inherited()) return *latest;

    const std::scoped_lock lock(replacing);
    if (latest.load()->is_inherited()) latest = new OfProcess((described().*copy)(), when_full);
    return *latest;
  }

  /// For what the plan and the model say, which is the same in every process.
  const Pipeline& described() const { return *latest.load()->pipeline; }

  const WhenFull when_full;
  /// Empty unless set_wait_check() has been called.
  std::function<void()> wait_check;

  /// A parent's parts are never deleted in a child, which would wait for the parent's threads.
  std::atomic<OfProcess*> latest;
  ForkSafeMutex replacing;
};

}  // namespace parapipe
