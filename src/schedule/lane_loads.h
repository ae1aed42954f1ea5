// The long-run part of a forecast: from the rate of each lane to the units' loads, the CPU time and
// the power. The episodes are too short to show those by themselves.
#pragma once

#include <vector>

#include "schedule/forecast.h"

namespace parapipe {

class LaneLoads {
 public:
  struct LaneUse {
    const CostedLane* lane;
    int stream;
    /// How many times as long its tasks take as its table says.
    double slowdown;
    /// Its share of its stream's rate, as the episodes had it.
    double fps;
  };

  LaneLoads(const Workload& streams, int unit_count) : streams_(streams), loads_(unit_count, 0) {}

  void add(const LaneUse& use);

  /// Gives the forecast its loads, CPU time and power, and each of its streams its rate.
  void fill_in(Forecast& result);

 private:
  void add_rate(LaneUse& use, double fps);
  double spare_fps(const LaneUse& use) const;
  void relieve_overloaded_lanes();
  void share_what_is_left();
  void keep_in_step(int head);
  bool has_rate(const LaneUse& use) const { return streams_[use.stream].fps > 0; }

  const Workload& streams_;
  std::vector<LaneUse> uses_;
  /// By unit.
  std::vector<double> loads_;
};

}  // namespace parapipe
