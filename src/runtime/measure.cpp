#include "runtime/measure.h"

#include <map>

#include "runtime/stream.h"
#include "support/stats.h"

namespace parapipe {
namespace {

/// With fewer frames than this, counting those in a window is too coarse a frame rate.
constexpr int kEnoughToCount = 200;

/// A lane's rate from the times at which its frames ended: each of its places takes a frame as
/// often as the frames stay in it. Zero until some place has been used twice.
double lane_fps(const std::vector<double>& ends_ms, int places) {
  double total_ms = 0;
  for (int i = places; i < isize(ends_ms); ++i) total_ms += ends_ms[i] - ends_ms[i - places];
  return total_ms > 0 ? 1000.0 * places * (isize(ends_ms) - places) / total_ms : 0;
}

void add_unit_time(const Pipeline& pipeline, const TaskRun& run, double start_ms, double end_ms,
                   std::vector<UnitTime>& units) {
  const auto inside = [&](double ms) { return std::clamp(ms, start_ms, end_ms); };
  const int processor = pipeline.plan().lanes[run.lane].tasks[run.task].processor;
  for (const int unit : pipeline.workload().units[processor]) {
    units[unit].handing_over_ms += inside(run.start_ms) - inside(run.ready_ms);
    units[unit].computing_ms += inside(run.end_ms) - inside(run.start_ms);
  }
}

}  // namespace

Turn measure_turn(Pipeline& pipeline, const std::vector<Frame>& frames, TurnLength length,
                  std::vector<TaskRun>* runs) {
  const std::vector<Lane>& lanes = pipeline.plan().lanes;
  std::vector<std::vector<double>> ends_ms(lanes.size());
  Turn turn{.units = std::vector<UnitTime>(pipeline.workload().unit_count())};
  double start_ms = 0;
  double end_ms = kInfinity;  // finite once there is enough, while the lanes drain
  size_t fed = 0;
  Stream stream(pipeline, [&]() -> std::optional<Frame> {
    if (end_ms < kInfinity) return std::nullopt;
    return frames[fed++ % frames.size()];
  });
  for (int seen = 0; std::optional<Outcome> outcome = stream.next(); ++seen) {
    if (!outcome->error.empty()) outputs_or_throw(*outcome);
    if (end_ms == kInfinity) {
      ends_ms[outcome->lane].push_back(
          std::ranges::max(outcome->runs, {}, &TaskRun::end_ms).end_ms);
    }
    if (seen < pipeline.capacity()) {
      start_ms = outcome->delivered_ms;
      continue;
    }
    for (const TaskRun& run : outcome->runs)
      add_unit_time(pipeline, run, start_ms, end_ms, turn.units);
    if (end_ms < kInfinity) continue;

    turn.latencies_ms.push_back(outcome->delivered_ms - outcome->admitted_ms);
    turn.lanes.push_back(outcome->lane);
    if (runs != nullptr) runs->insert(runs->end(), outcome->runs.begin(), outcome->runs.end());
    turn.elapsed_ms = outcome->delivered_ms - start_ms;
    const int counted = isize(turn.latencies_ms);
    if (counted < length.frames || turn.elapsed_ms <= length.ms) continue;
    if (counted >= kEnoughToCount) {
      turn.fps = 1000 * counted / turn.elapsed_ms;
    } else {
      std::vector<double> rates;
      rates.reserve(lanes.size());
      for (int l = 0; l < isize(lanes); ++l) {
        rates.push_back(lane_fps(ends_ms[l], lanes[l].frames_in_flight));
      }
      if (contains(rates, 0.0)) continue;
      turn.fps = sum(rates);
    }
    end_ms = outcome->delivered_ms;
  }
  return turn;
}

Turn measure_turn(const std::function<void(const Frame&)>& run, const std::vector<Frame>& frames,
                  TurnLength length) {
  Turn turn;
  run(frames.front());
  const double start_ms = now_ms();
  while (isize(turn.latencies_ms) < length.frames || turn.elapsed_ms <= length.ms) {
    throw_if_interrupted();
    run(frames[turn.latencies_ms.size() % frames.size()]);
    const double elapsed_ms = now_ms() - start_ms;
    turn.latencies_ms.push_back(elapsed_ms - turn.elapsed_ms);
    turn.lanes.push_back(0);
    turn.elapsed_ms = elapsed_ms;
  }
  turn.fps = 1000 * isize(turn.latencies_ms) / turn.elapsed_ms;
  return turn;
}

Measurement summarise(const std::vector<Turn>& turns) {
  std::vector<double> latencies_ms;
  std::map<int, std::vector<double>> by_lane;
  std::vector<double> rates;
  for (const Turn& turn : turns) {
    for (int i = 0; i < isize(turn.lanes); ++i) {
      latencies_ms.push_back(turn.latencies_ms[i]);
      by_lane[turn.lanes[i]].push_back(turn.latencies_ms[i]);
    }
    rates.push_back(turn.fps);
  }
  Measurement result{.p50_ms = median(latencies_ms),
                     .p99_ms = quantile(latencies_ms, 0.99),
                     .fps = median(rates),
                     .spread = (quantile(rates, 0.75) - quantile(rates, 0.25)) / median(rates),
                     .frames = isize(latencies_ms)};
  for (const auto& [lane, ms] : by_lane)
    result.latency_ms = std::max(result.latency_ms, median(ms));
  return result;
}

}  // namespace parapipe
