// The only code that changes a clock. It runs only for --set-clocks.
#pragma once

#include <memory>
#include <vector>

#include "platform/clock_control.h"

namespace parapipe {

/// Holds clocks for as long as it lives, and then gives them back the limits that they had. It also
/// does so if the process calls exit() or is ended by a signal, for which it has handlers
/// meanwhile. A process can have one hold at a time.
class ClockHold {
 public:
  struct Setting {
    ClockControl control;
    double mhz;
  };

  /// Throws RunError if a clock cannot be set, after restoring the others.
  explicit ClockHold(const std::vector<Setting>& settings);
  ClockHold(const ClockHold&) = delete;
  ClockHold& operator=(const ClockHold&) = delete;
  ~ClockHold();

  /// What undoes a hold. Only clock_hold.cpp knows it.
  struct Undoing;

 private:
  void release();

  std::unique_ptr<Undoing> undoing_;
};

}  // namespace parapipe
