// The clock, time limits and interruption. Long work takes a Deadline and checks it regularly. An
// interrupt such as Ctrl-C makes every deadline pass, so the same checks handle both.
#pragma once

#include <parapipe/interrupt.h>

#include "base/base.h"

namespace parapipe {

/// Returns the time in milliseconds on a steady clock. Only differences between times have a
/// meaning.
double now_ms();

/// Thrown by work that was interrupted before it had anything to return.
class Interrupted : public Error {
 public:
  Interrupted() : Error("interrupted") {}
};
void throw_if_interrupted();

/// The moment by which some work should stop and return the best result that it has so far. A
/// default-constructed deadline passes only on an interrupt.
class Deadline {
 public:
  Deadline() = default;
  static Deadline in_ms(double ms) { return Deadline(now_ms() + ms); }

  bool passed() const { return remaining_ms() <= 0; }
  double remaining_ms() const;
  /// Returns a deadline that gives one step of the work `fraction` of the remaining time.
  Deadline share(double fraction) const { return in_ms(remaining_ms() * fraction); }
  /// Returns this deadline, or one `ms` from now if that is sooner.
  Deadline within_ms(double ms) const { return in_ms(std::min(ms, remaining_ms())); }

 private:
  explicit Deadline(double at_ms) : at_ms_(at_ms) {}
  double at_ms_ = kInfinity;
};

}  // namespace parapipe
