#include "base/clock.h"

#include <atomic>
#include <chrono>

namespace parapipe {
namespace {
std::atomic<bool> interrupted{false};
}  // namespace

double now_ms() {
  const auto elapsed = std::chrono::steady_clock::now().time_since_epoch();
  return std::chrono::duration<double, std::milli>(elapsed).count();
}

void request_interrupt() { interrupted = true; }

void withdraw_interrupt() { interrupted = false; }

bool interrupt_requested() { return interrupted; }

void throw_if_interrupted() {
  if (interrupted) throw Interrupted();
}

double Deadline::remaining_ms() const { return interrupted ? 0 : std::max(0.0, at_ms_ - now_ms()); }

}  // namespace parapipe
