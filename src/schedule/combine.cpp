// Lanes that run side by side, from the score that each has alone. They do not keep in step, so
// each is slowed by what the others do on average.
#include "schedule/simulate.h"

namespace parapipe {
namespace {

/// The factor by which the drivers of the other lanes slow this one. They take their share of a
/// core first, and the lane computes there in what is left. A core that cannot keep up with all its
/// drivers slows them alike.
double slowdown_by_other_drivers(const std::vector<LaneScore>& lanes, const LaneScore& lane) {
  constexpr double kLeastShareLeft = 0.05;
  double slowdown = 1;
  for (int unit = 0; unit < isize(lane.cores); ++unit) {
    const auto [driving_ms, computing_ms] = lane.cores[unit];
    const double own_share = driving_ms / lane.period_ms;
    double all_shares = 0;
    for (const LaneScore& any : lanes) all_shares += any.cores[unit].driving_ms / any.period_ms;

    const double left = std::clamp(1 - (all_shares - own_share), kLeastShareLeft, 1.0);
    const double added_ms = computing_ms / left - computing_ms;
    slowdown = std::max({slowdown, 1 + added_ms / lane.period_ms, own_share > 0 ? all_shares : 1});
  }
  return slowdown;
}

double slowdown_by_other_lanes(const std::vector<LaneScore>& lanes, const LaneScore& lane) {
  double others = -lane.pressure;
  for (const LaneScore& any : lanes) others += any.pressure;
  return slowdown_by_other_drivers(lanes, lane) * contention_factor(lane.sensitivity, others);
}

}  // namespace

Prediction combine(const CostTable& table, const std::vector<LaneScore>& lanes) {
  Prediction predicted{.idle_w = table.idle_w};
  double frames_per_ms = 0;
  double power_w = table.idle_w;
  double busy_cores = 0;
  for (const LaneScore& lane : lanes) {
    const double slowdown = slowdown_by_other_lanes(lanes, lane);
    predicted.latency_ms = std::max(predicted.latency_ms, slowdown * lane.latency_ms);
    frames_per_ms += 1 / (slowdown * lane.period_ms);
    power_w += lane.active_mj / (slowdown * lane.period_ms);
    busy_cores += lane.cpu_ms / lane.period_ms;
    predicted.cores += lane.cores_used;
  }

  predicted.fps = 1000 * frames_per_ms;
  predicted.cpu_ms = busy_cores / frames_per_ms;
  if (!std::isnan(power_w)) predicted.energy_mj = power_w / frames_per_ms;
  return predicted;
}

std::vector<double> task_times_ms(const std::vector<LaneScore>& lanes) {
  std::vector<double> times_ms;
  for (const LaneScore& lane : lanes) {
    const double slowdown = slowdown_by_other_lanes(lanes, lane);
    for (const double ms : lane.task_ms) times_ms.push_back(slowdown * ms);
  }
  return times_ms;
}

}  // namespace parapipe
