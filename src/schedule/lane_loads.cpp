#include "schedule/lane_loads.h"

#include <cmath>

namespace parapipe {

void LaneLoads::add(const LaneUse& use) {
  uses_.push_back(use);
  uses_.back().fps = 0;
  add_rate(uses_.back(), use.fps);
}

void LaneLoads::add_rate(LaneUse& use, double fps) {
  use.fps += fps;
  for (const auto& [unit, ms] : use.lane->loads_ms) loads_[unit] += fps * use.slowdown * ms / 1000;
}

/// How many more frames a second the lane could take. It is negative if it has too many.
double LaneLoads::spare_fps(const LaneUse& use) const {
  double fps = 1000 / (use.slowdown * use.lane->alone.period_ms) - use.fps;
  for (const auto& [unit, ms] : use.lane->loads_ms) {
    fps = std::min(fps, (1 - loads_[unit]) * 1000 / (use.slowdown * ms));
  }
  return fps;
}

/// Every episode begins with all lanes free, so a stream's first lane gets more than its share. In
/// the long run, the frames that a lane cannot take go to the others.
void LaneLoads::relieve_overloaded_lanes() {
  for (LaneUse& from : uses_) {
    for (LaneUse& to : uses_) {
      if (to.stream != from.stream || &to == &from) continue;
      const double moved_fps = std::min({from.fps, -spare_fps(from), spare_fps(to)});
      if (moved_fps <= 0) continue;
      add_rate(from, -moved_fps);
      add_rate(to, moved_fps);
    }
  }
}

/// The streams without a rate share each unit's spare time equally. A team needs all its units to
/// be free at once, which they are taken to be by chance.
void LaneLoads::share_what_is_left() {
  const std::vector<double> reserved = loads_;
  std::vector<int> takers(loads_.size(), 0);
  for (const LaneUse& use : uses_) {
    for (const auto& [unit, ms] : use.lane->loads_ms) takers[unit] += has_rate(use) ? 0 : 1;
  }

  for (LaneUse& use : uses_) {
    if (has_rate(use)) continue;
    double shared_ms = 0;
    for (const CostedLane::TaskCosts& task : use.lane->tasks) {
      double share = 1;
      for (const int unit : task.unit_list)
        share *= std::max(0.0, 1 - reserved[unit]) / std::max(1, takers[unit]);
      shared_ms += task.duration_ms / std::max(share, 1e-9);
    }

    const double stretch = use.lane->all_tasks_ms > 0 ? shared_ms / use.lane->all_tasks_ms : 1;
    const double fps = 1000 / (use.slowdown * stretch * use.lane->alone.period_ms);
    add_rate(use, std::clamp(spare_fps(use), 0.0, fps));
  }
}

/// For a stream with no rate and its followers, whose shares must stand in the ratios of their
/// frames. They fall back to the slowest, and then grow together into the time that this frees.
void LaneLoads::keep_in_step(int head) {
  std::vector<LaneUse*> chain;
  std::vector<double> head_fps(streams_.size(), 0);  // as each stream's share would allow
  for (LaneUse& use : uses_) {
    const auto [its_head, frames] = head_of_chain(streams_, use.stream);
    if (its_head != head) continue;
    chain.push_back(&use);
    head_fps[use.stream] += use.fps / frames;
  }

  double least_fps = kInfinity;
  for (const LaneUse* use : chain) least_fps = std::min(least_fps, head_fps[use->stream]);
  std::vector<double> chain_loads(loads_.size(), 0);
  for (LaneUse* use : chain) {
    if (use->fps > 0) add_rate(*use, use->fps * (least_fps / head_fps[use->stream] - 1));
    for (const auto& [unit, ms] : use->lane->loads_ms)
      chain_loads[unit] += use->fps * use->slowdown * ms / 1000;
  }

  double growth = kInfinity;
  for (const LaneUse* use : chain) {
    if (use->fps <= 0) continue;
    growth = std::min(growth, spare_fps(*use) / use->fps);
    for (const auto& [unit, ms] : use->lane->loads_ms)
      growth = std::min(growth, (1 - loads_[unit]) / chain_loads[unit]);
  }
  for (LaneUse* use : chain) {
    if (use->fps > 0) add_rate(*use, std::max(0.0, growth) * use->fps);
  }
}

void LaneLoads::fill_in(Forecast& result) {
  relieve_overloaded_lanes();
  result.reserved_loads = loads_;
  share_what_is_left();
  for (const StreamSpec& stream : streams_) {
    const bool follows_a_head =
        stream.follows != kNone && streams_[stream.follows].follows == kNone;
    if (stream.fps == 0 && follows_a_head) keep_in_step(stream.follows);
  }
  result.loads = loads_;

  for (const LaneUse& use : uses_) {
    const LaneScore& alone = use.lane->alone;
    StreamForecast& stream = result.streams[use.stream];
    stream.fps += use.fps;
    stream.cpu_cores += std::min<double>(alone.cores_used, use.fps * alone.cpu_ms / 1000);
    stream.active_w += use.fps * alone.active_mj / 1000;
    result.idle_w = std::max(result.idle_w, use.lane->table->idle_w);
  }

  double active_w = 0;
  for (const StreamForecast& stream : result.streams) {
    result.cpu_cores += stream.cpu_cores;
    active_w += stream.active_w;
  }
  if (!std::isnan(active_w)) result.active_w = active_w;
}

}  // namespace parapipe
