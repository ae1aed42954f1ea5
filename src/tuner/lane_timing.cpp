#include "tuner/lane_timing.h"

#include <span>

#include "planner/front.h"
#include "platform/thermal.h"
#include "runtime/measure.h"
#include "schedule/simulate.h"

namespace parapipe {
namespace {

constexpr int kMostTimingRounds = 25;

/// The time for sampling all the lanes, unless it would hold too few rounds.
constexpr double kUsualSamplingMs = 3000;
constexpr int kRoundsWorthWaitingFor = 8;

/// The runs of all the tasks of one frame, in the order in which they ended.
using FrameRuns = std::span<const TaskRun>;

double frame_start_ms(FrameRuns frame) {
  return std::ranges::min(frame, {}, &TaskRun::ready_ms).ready_ms;
}

void sample(const Workbench& bench, const CostTable& table, const Lane& lane,
            std::vector<TaskRun>& runs) {
  constexpr double kTrialMs = 40;
  const Plan plan{{lane}};
  const bool is_warm = bench.plans.is_loaded(plan);
  Pipeline& pipeline = bench.plans.load(table, plan);
  wait_until_idle();
  if (is_warm && predict(table, plan).latency_ms > kSlowFrameMs) {
    measure_one_frame(pipeline, bench.frames.front(), &runs);
  } else {
    measure_trial(pipeline, bench.frames, {2, kTrialMs}, &runs);
  }
}

std::vector<TimedLane> time_in_turn(const Workbench& bench, const CostTable& table,
                                    const std::vector<Lane>& lanes, double share_of_all,
                                    const Deadline& deadline) {
  const Deadline usual_end = deadline.within_ms(share_of_all * kUsualSamplingMs);
  std::vector<std::vector<TaskRun>> runs(lanes.size());
  for (int round = 0; round < kMostTimingRounds; ++round) {
    const double began_ms = now_ms();
    cool_down(deadline.share(0.1), bench.progress);

    // Every other round goes backwards, so that it starts with a lane that is still loaded.
    for (int turn = 0; turn < isize(lanes); ++turn) {
      const int i = round % 2 == 0 ? isize(lanes) - 1 - turn : turn;
      sample(bench, table, lanes[i], runs[i]);
    }
    const Deadline& end = round + 1 < kRoundsWorthWaitingFor ? deadline : usual_end;
    if (now_ms() - began_ms >= end.remaining_ms()) break;
  }

  std::vector<TimedLane> timed;
  timed.reserve(lanes.size());
  for (int i = 0; i < isize(lanes); ++i) timed.push_back(with_measured_times(lanes[i], runs[i]));
  return timed;
}

/// Moves lanes from `waiting` to a heat that starts with the yardstick, and loads them: those that
/// there is room for, or else just one.
std::vector<int> load_heat(const Workbench& bench, const CostTable& table,
                           const std::vector<Lane>& lanes, int yardstick,
                           std::vector<int>& waiting) {
  std::vector<int> heat;
  const auto admit = [&](int i) {
    const Plan plan{{lanes[i]}};
    if (!bench.plans.is_loaded(plan)) {
      measure_one_frame(bench.plans.load(table, plan), bench.frames.front());
    }
    heat.push_back(i);
    std::erase(waiting, i);
  };

  admit(yardstick);
  bench.plans.spare(Plan{{lanes[yardstick]}});
  for (const int i : std::vector(waiting)) {
    if (bench.plans.has_room_for(Plan{{lanes[i]}})) admit(i);
  }
  if (heat.size() == 1 && !waiting.empty()) admit(waiting.front());
  return heat;
}

}  // namespace

TimedLane with_measured_times(Lane lane, const std::vector<TaskRun>& runs) {
  const size_t tasks = lane.tasks.size();
  std::vector<FrameRuns> frames;
  for (size_t at = 0; at < runs.size(); at += tasks)
    frames.push_back(FrameRuns(runs).subspan(at, tasks));

  const auto duration_ms = [](FrameRuns frame) {
    return frame.back().end_ms - frame_start_ms(frame);
  };
  std::ranges::sort(frames, {}, duration_ms);
  frames.resize(frames.size() - frames.size() / 3);

  TimedLane timed{std::move(lane), std::vector<double>(tasks, 0), std::vector<double>(tasks, 0)};
  for (const FrameRuns frame : frames) {
    const double origin_ms = frame_start_ms(frame);
    for (const TaskRun& run : frame) {
      timed.start_ms[run.task] += (run.start_ms - origin_ms) / isize(frames);
      timed.end_ms[run.task] += (run.end_ms - origin_ms) / isize(frames);
    }
  }
  return timed;
}

std::vector<TimedLane> time_lanes(const Workbench& bench, const CostTable& table,
                                  const std::vector<Lane>& lanes, const Deadline& deadline) {
  std::vector<int> waiting = indices(isize(lanes));
  const int yardstick = std::ranges::min(waiting, {}, [&](int i) { return lanes[i].tasks.size(); });

  std::vector<TimedLane> timed(lanes.size());
  std::optional<double> first_yardstick_ms;
  while (!waiting.empty()) {
    const std::vector<int> heat = load_heat(bench, table, lanes, yardstick, waiting);
    const double loading_ms = ms_to_time(bench, table, pick(lanes, waiting));
    const double share = 1.0 * isize(heat) / (isize(heat) + 2 * isize(waiting));
    std::vector<TimedLane> of_heat =
        time_in_turn(bench, table, pick(lanes, heat), share,
                     Deadline::in_ms(share * (deadline.remaining_ms() - loading_ms)));

    const double yardstick_ms = std::ranges::max(of_heat.front().end_ms);
    if (!first_yardstick_ms) first_yardstick_ms = yardstick_ms;
    for (int i = 0; i < isize(heat); ++i) {
      for (double& ms : of_heat[i].start_ms) ms *= *first_yardstick_ms / yardstick_ms;
      for (double& ms : of_heat[i].end_ms) ms *= *first_yardstick_ms / yardstick_ms;
      timed[heat[i]] = std::move(of_heat[i]);
    }
  }
  return timed;
}

double ms_to_time(const Workbench& bench, const CostTable& table, const std::vector<Lane>& lanes) {
  constexpr int kFramesOfASample = 5;
  double total_ms = 0;
  for (const Lane& lane : lanes) {
    const Plan plan{{lane}};
    total_ms += bench.plans.ms_to_load(plan) + kFramesOfASample * predict(table, plan).latency_ms;
  }
  return total_ms;
}

}  // namespace parapipe
