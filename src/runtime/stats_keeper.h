// The figures behind Runner::stats(). Its memory does not grow with the number of frames.
#pragma once

#include <parapipe/stats.h>

#include <string>
#include <vector>

#include "runtime/outcome.h"
#include "runtime/plan_set.h"

namespace parapipe {

/// Not thread safe.
class StatsKeeper {
 public:
  /// The plans must outlive it.
  StatsKeeper(std::string stream, const PlanSet& set, double deadline_ms);

  void note_submission(double now_ms);
  void note_admission(int plan);
  void note_drop() { ++totals_.dropped; }
  /// The frame has left its lane, or was cancelled, and its result is ready.
  void note_delivery(const Outcome& outcome);

  /// The figures without their percentiles, and the latencies from which those follow. Sorting is
  /// left to `with_percentiles`, so that it can be done without holding a lock.
  struct Snapshot {
    Stats stats;
    std::vector<double> latencies_ms;

    Stats with_percentiles() &&;
  };
  Snapshot snapshot(double now_ms);

 private:
  /// The times of one unit's tasks. Only those whose plan gives a time count for the last two.
  struct Times {
    double busy_ms = 0;
    double compared_ms = 0;
    double expected_ms = 0;
  };

  /// The recent figures are those of the present period and the one before it.
  struct Period {
    double began_ms = kInfinity;
    std::vector<Times> units;
  };

  void begin_period_if_due(double now_ms);

  const PlanSet& set_;
  const double deadline_ms_;
  /// By plan and by the unit of its scope: the position in `totals_.units`.
  std::vector<std::vector<int>> units_;

  Stats totals_;
  int plan_ = 0;
  /// A ring.
  std::vector<double> latencies_ms_;
  Period earlier_;
  Period present_;
};

}  // namespace parapipe
