// Whether the machine was fit to be measured on. Other work on its cores makes times long and
// uneven, and a change in its speed makes the profile disagree with what is measured later.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "platform/interference.h"

namespace parapipe {

struct Conditions {
  Interference while_profiling;
  Interference while_measuring;

  /// The uncut model's time on one core, at the start and at the end. The second is 0 if there was
  /// no time to measure it.
  double early_ms = 0;
  double late_ms = 0;

  /// How often the model was profiled, and how many trials were left out as disturbed.
  int profiles = 1;
  int discarded_trials = 0;

  bool was_busy() const;
  bool has_drifted() const;

  /// A sentence for each thing that was wrong.
  std::vector<std::string> warnings() const;
};

/// Whether two times of the same work differ by more than they do on a steady machine.
bool differ_beyond_noise(double early_ms, double late_ms);

/// Watches for interference on some cores.
class MachineWatch {
 public:
  explicit MachineWatch(std::function<CpuReading()> read) : read_(std::move(read)) {}

  /// Runs `work`, and returns what was lost to others meanwhile.
  Interference during(const std::function<void()>& work) const;

  /// Waits until these CPUs have been left alone for a moment, and returns whether they were by the
  /// deadline. It always looks once.
  bool wait_for_quiet(const std::vector<int>& cpus, const Deadline& deadline) const;

 private:
  std::function<CpuReading()> read_;
};

}  // namespace parapipe
