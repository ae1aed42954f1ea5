// Notices when something else takes the time of the cores that are being measured: other programs,
// the host of a virtual machine, or a control group's limit.
#pragma once

#include <vector>

#include "base/files.h"

namespace parapipe {

/// The system's counters at one moment. Only the differences between two readings have a meaning.
struct CpuReading {
  double clock_ms = 0;

  /// The CPU time of all threads of this process.
  double own_ms = 0;

  /// The number of CPUs that the system reported on, and sums over those.
  int cpus = 0;
  double busy_ms = 0;
  double idle_ms = 0;
  double stolen_ms = 0;

  double throttled_ms = 0;
};

/// `root` is "/", except in tests.
CpuReading read_cpus(const Path& root, const std::vector<int>& cpus);

/// The CPU time that was lost to others, in one or more periods.
struct Interference {
  double elapsed_ms = 0;
  int cpus = 0;
  int periods = 0;

  /// The counters are coarse, so over a short time the first may be a little below zero.
  double other_programs_ms = 0;
  double stolen_ms = 0;
  double throttled_ms = 0;

  Interference& operator+=(const Interference& more);

  /// A time as a number of cores that were lost throughout.
  double in_cores(double lost_ms) const;
  double lost_cores() const { return in_cores(other_programs_ms + stolen_ms + throttled_ms); }

  /// Whether more was lost than on an idle machine, and than the counters' rounding explains.
  bool is_disturbing() const;
};

Interference interference_between(const CpuReading& before, const CpuReading& after);

}  // namespace parapipe
