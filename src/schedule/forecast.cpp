#include "schedule/forecast.h"

#include <cmath>
#include <random>

#include "base/stats.h"
#include "schedule/episodes.h"
#include "schedule/lane_loads.h"

namespace parapipe {
namespace {

/// An episode lasts for so many of the longest period, unless it would have too few or too many
/// frames.
constexpr double kPeriodsInAnEpisode = 3;
constexpr int kFewestFramesInAnEpisode = 20;
constexpr int kMostFramesInAnEpisode = 300;

/// But the other streams must go on for as long as a slow frame may take among them, which is up to
/// so many times its own latency.
constexpr double kMostStretch = 10;
constexpr int kMostFramesBesideASlowOne = 10'000;

/// Episodes go on until they have had about this many frames.
constexpr int kFramesToSimulate = 400;
constexpr int kFewestEpisodes = 4;
constexpr int kMostEpisodes = 24;

/// A stream with no rate is in the episodes only to hold up the others.
constexpr int kMostFramesWithoutRate = 40;

double total_fps(const Workload& streams) {
  double fps = 0;
  for (const StreamSpec& stream : streams) fps += stream.fps;
  return fps;
}

double episode_ms(const Workload& streams, const Assignment& lanes, const Episodes& episodes) {
  double longest_ms = 0;
  double slowest_frame_ms = 0;
  for (int s = 0; s < isize(streams); ++s) {
    const double latency_ms = lanes[s].front()->alone.latency_ms;
    longest_ms = std::max(longest_ms, latency_ms);
    if (streams[s].fps == 0) continue;
    if (streams[s].follows == kNone) longest_ms = std::max(longest_ms, episodes.pace(s).period_ms);
    slowest_frame_ms = std::max(slowest_frame_ms,
                                std::min(episodes.pace(s).allowed_ms, kMostStretch * latency_ms));
  }
  if (total_fps(streams) == 0) return kPeriodsInAnEpisode * longest_ms;

  const double gap_ms = 1000 / total_fps(streams);
  const double usual_ms =
      std::clamp(kPeriodsInAnEpisode * longest_ms, kFewestFramesInAnEpisode * gap_ms,
                 kMostFramesInAnEpisode * gap_ms);
  return std::clamp(slowest_frame_ms, usual_ms, kMostFramesBesideASlowOne * gap_ms);
}

void run_episodes(const Workload& streams, const Assignment& lanes, Episodes& episodes,
                  std::vector<StreamTaskTime>* timeline) {
  const double length_ms = episode_ms(streams, lanes, episodes);
  const double frames_each = std::max(1.0, total_fps(streams) * length_ms / 1000);
  const int count =
      std::clamp(static_cast<int>(kFramesToSimulate / frames_each), kFewestEpisodes, kMostEpisodes);

  std::vector<double> phases_ms(streams.size(), 0);
  episodes.run(phases_ms, length_ms, kMostFramesWithoutRate, timeline);

  std::vector<int> order = indices(isize(streams));
  std::ranges::stable_sort(order, {}, [&](int s) { return -episodes.pace(s).allowed_ms; });
  for (int rank = 0; rank < isize(order); ++rank) phases_ms[order[rank]] = 1e-9 * rank * length_ms;
  episodes.run(phases_ms, length_ms, kMostFramesWithoutRate, nullptr);

  std::minstd_rand random;  // NOLINT(cert-msc*): the same workload must get the same forecast
  for (int episode = 2; episode < count; ++episode) {
    for (int s = 0; s < isize(streams); ++s) {
      const double span_ms = std::min(episodes.pace(s).period_ms, length_ms / kPeriodsInAnEpisode);
      phases_ms[s] = span_ms * static_cast<double>(random()) / std::minstd_rand::max();
    }
    episodes.run(phases_ms, length_ms, kMostFramesWithoutRate, nullptr);
  }
}

/// The longest task of a less urgent stream that may have just begun on the lane's units.
double blocking_ms(const Workload& streams, const Assignment& lanes, const Episodes& episodes,
                   int stream, const CostedLane& lane) {
  double longest_ms = 0;
  for (int other = 0; other < isize(lanes); ++other) {
    if (episodes.pace(other).allowed_ms <= episodes.pace(stream).allowed_ms) continue;
    // A follower's frames come in step with its leader's, so the episodes have seen what they meet.
    if (streams[stream].follows == other || streams[other].follows == stream) continue;

    for (const CostedLane* its_lane : lanes[other]) {
      for (const CostedLane::TaskCosts& task : its_lane->tasks) {
        if ((task.units & lane.tasks.front().units).any()) {
          longest_ms = std::max(longest_ms, task.duration_ms);
        }
      }
    }
  }
  return longest_ms;
}

/// The episodes may all miss the moment at which the longest task begins, so this works it out.
double worst_when_blocked_ms(const Workload& streams, const Assignment& lanes,
                             const Episodes& episodes, int stream) {
  double least_ms = kInfinity;
  for (const CostedLane* lane : lanes[stream]) {
    least_ms = std::min(
        least_ms, lane->unloaded_latency_ms + blocking_ms(streams, lanes, episodes, stream, *lane));
  }
  return least_ms;
}

}  // namespace

CostedLane::CostedLane(const CostTable& costs, Lane given, std::vector<std::string>& unit_names)
    : table(&costs), lane(std::move(given)) {
  const CostTable larger = lane.splits.empty() ? CostTable() : with_parts(costs, lane);
  const CostTable& with_splits = lane.splits.empty() ? costs : larger;
  task_graph = parapipe::task_graph(lane.tasks, with_splits.dag);
  alone = score_lane(with_splits, {lane.frames_in_flight, lane.tasks}, Effort::kQuick);
  unloaded_latency_ms = lane.frames_in_flight == 1
                            ? alone.latency_ms
                            : score_lane(with_splits, {1, lane.tasks}).latency_ms;

  for (const Task& task : lane.tasks) {
    const int p = task.processor;
    TaskCosts& added =
        tasks.emplace_back(TaskCosts{.units = units_among(unit_names, costs, p),
                                     .duration_ms = task_duration_ms(with_splits, task),
                                     .driver_ms = driver_ms(with_splits, task),
                                     .sensitivity = sensitivity(costs, p),
                                     .pressure = pressure(costs, p)});
    for (const int unit : costs.units[p]) {
      added.unit_list.push_back(index_of(unit_names, costs.unit_names[unit]));
    }
    if (costs.drivers[p] != kNone) added.driver = intern(unit_names, costs.processors[p].driver);
    units |= added.units;
    all_tasks_ms += added.duration_ms;
  }

  const std::vector<double> by_own_unit = unit_loads_ms(with_splits, lane);
  for (int unit = 0; unit < isize(by_own_unit); ++unit) {
    if (by_own_unit[unit] == 0) continue;
    loads_ms.emplace_back(index_of(unit_names, costs.unit_names[unit]), by_own_unit[unit]);
  }
}

Forecast forecast(const Workload& streams, const Assignment& lanes,
                  const ForecastRequest& request) {
  Forecast result;
  Episodes episodes(streams, lanes, request);
  run_episodes(streams, lanes, episodes, request.with_timeline ? &result.timeline : nullptr);
  result.simulated_jobs = episodes.finished_jobs();

  LaneLoads loads(streams, request.unit_count);
  for (int s = 0; s < isize(streams); ++s) {
    const Episodes::Tally& tally = episodes.tally(s);
    const double frames = isize(tally.latencies_ms);
    const double mean_in_lanes_ms = tally.in_lanes_ms / frames;
    const double blocked_ms = request.slowdown * worst_when_blocked_ms(streams, lanes, episodes, s);
    result.streams.push_back(
        {.median_ms = median(tally.latencies_ms),
         .worst_ms = std::max(std::ranges::max(tally.latencies_ms), blocked_ms),
         .allowed_ms = episodes.pace(s).allowed_ms,
         .occupancy = streams[s].fps / 1000 * mean_in_lanes_ms / frames_in_flight(lanes[s])});

    for (int l = 0; l < isize(lanes[s]); ++l) {
      const double alone_ms = tally.frames[l] * lanes[s][l]->all_tasks_ms;
      const double slowdown =
          request.slowdown + (alone_ms > 0 ? tally.contention_ms[l] / alone_ms : 0);
      loads.add({lanes[s][l], s, slowdown, streams[s].fps * tally.frames[l] / frames});
    }
  }
  loads.fill_in(result);
  return result;
}

int frames_in_flight(const std::vector<const CostedLane*>& lanes) {
  int frames = 0;
  for (const CostedLane* costs : lanes) frames += costs->lane.frames_in_flight;
  return frames;
}

}  // namespace parapipe
