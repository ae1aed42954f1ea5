// How long a caller of the public runner is willing to wait.
#pragma once

#include <functional>

#include "base/clock.h"

namespace parapipe {

/// A call waits in short spells, and asks this between them whether to go on.
class Patience {
 public:
  /// `check` may be empty, or may throw to give the call up. The time counts from now.
  explicit Patience(std::function<void()> check = {}, double limit_ms = kInfinity)
      : check_(std::move(check)), limit_ms_(limit_ms) {}

  bool is_endless() const { return !check_ && limit_ms_ == kInfinity; }

  /// The length of the next spell. Throws TimeoutError if no time is left.
  double next_spell_ms() const {
    constexpr double kLongestSpellMs = 50;
    const double left_ms = limit_ms_ - (now_ms() - began_ms_);
    if (left_ms > 0) return std::min(left_ms, kLongestSpellMs);
    throw TimeoutError(fmt::format("the wait timed out after {:g} ms", limit_ms_));
  }

  /// Call it after each spell, with no lock held, because the check may block.
  void check() const {
    if (check_) check_();
  }

 private:
  std::function<void()> check_;
  double limit_ms_;
  double began_ms_ = now_ms();
};

}  // namespace parapipe
