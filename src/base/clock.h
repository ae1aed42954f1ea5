// Time, time limits and interruption.
#pragma once

#include <parapipe/interrupt.h>

#include "base/base.h"

namespace parapipe {

/// Milliseconds on a steady clock with an arbitrary origin.
double now_ms();

/// Thrown by work that was interrupted before it had anything to return.
class Interrupted : public Error {
 public:
  Interrupted() : Error("interrupted") {}
};
void throw_if_interrupted();

/// The moment by which some work should return the best that it has. The default never passes,
/// except on an interrupt.
class Deadline {
 public:
  Deadline() = default;
  static Deadline in_ms(double ms) { return Deadline(now_ms() + ms); }

  bool passed() const { return remaining_ms() <= 0; }
  double remaining_ms() const;
  /// A deadline `fraction` of the way from now to this one.
  Deadline share(double fraction) const { return in_ms(remaining_ms() * fraction); }
  /// This deadline, or `ms` from now if that is sooner.
  Deadline within_ms(double ms) const { return in_ms(std::min(ms, remaining_ms())); }

 private:
  explicit Deadline(double at_ms) : at_ms_(at_ms) {}
  double at_ms_ = kInfinity;
};

}  // namespace parapipe
