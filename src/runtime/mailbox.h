#pragma once

#include <atomic>
#include <cstdint>

#include "base/clock.h"

namespace parapipe {

/// One step of a spin.
inline void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// Tells one worker that it has a job. Waking a sleeping core takes tens of microseconds, as long
/// as a small task, so a worker that expects a job spins for a short while before it sleeps.
class alignas(64) Mailbox {
 public:
  /// What was written before is visible to the worker once wait() returns.
  void post() {
    full_.store(1);
    full_.notify_one();
  }

  /// Whether spinning is worth it: false when no frame is in flight or a team needs the core.
  void expect_more(bool expected) { expected_.store(expected, std::memory_order_relaxed); }

  void wait() {
    const double until_ms = now_ms() + kLongestSpinMs;
    while (full_.load() == 0 && expected_.load(std::memory_order_relaxed) && now_ms() < until_ms) {
      relax();
    }
    full_.wait(0);
    full_.store(0);
  }

 private:
  static constexpr double kLongestSpinMs = 0.5;

  std::atomic<uint32_t> full_{0};
  std::atomic<bool> expected_{false};
};

}  // namespace parapipe
