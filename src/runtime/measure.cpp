#include "runtime/measure.h"

#include <chrono>
#include <ctime>
#include <deque>
#include <map>
#include <thread>

#include "base/stats.h"
#include "runtime/stream.h"

namespace parapipe {
namespace {

/// A pipeline may deliver frames in bursts, so frames divided by time is a coarse estimate of its
/// rate until there are this many. Shorter trials use lane_fps() instead.
constexpr int kEnoughToCount = 200;

/// Estimates a lane's frame rate from the times at which its frames ended.
///
/// A full lane with N frames in flight takes frame i when frame i - N ends. The interval between
/// those two ends is therefore the time that frame i spent in the lane, and the rate is N divided
/// by the mean interval (Little's law). Bursts do not distort this. Returns 0 until more than N
/// frames have ended.
double lane_fps(const std::vector<double>& ends_ms, int frames_in_flight) {
  double total_ms = 0;
  for (int i = frames_in_flight; i < isize(ends_ms); ++i) {
    total_ms += ends_ms[i] - ends_ms[i - frames_in_flight];
  }
  const int intervals = isize(ends_ms) - frames_in_flight;
  return total_ms > 0 ? 1000.0 * frames_in_flight * intervals / total_ms : 0;
}

Trial empty_trial(const PlanScope& scope) {
  return {.units = std::vector<UnitTime>(scope.unit_count()),
          .busy_ms = std::vector<double>(scope.processor_count(), 0)};
}

/// Adds one task run to the trial's busy times, as far as it lies between `start_ms` and `end_ms`.
void add_unit_time(const Pipeline& pipeline, const TaskRun& run, double start_ms, double end_ms,
                   Trial& trial) {
  const auto inside = [&](double ms) { return std::clamp(ms, start_ms, end_ms); };
  const int processor = pipeline.plan().lanes[run.lane].tasks[run.task].processor;
  trial.busy_ms[processor] += inside(run.end_ms) - inside(run.start_ms);
  for (const int unit : pipeline.scope().units[processor]) {
    trial.units[unit].dispatch_ms += inside(run.start_ms) - inside(run.ready_ms);
    trial.units[unit].computing_ms += inside(run.end_ms) - inside(run.start_ms);
  }
}

void count_tasks(const Plan& plan, const Outcome& outcome, Trial& trial) {
  trial.task_ms.resize(plan.lanes.size());
  std::vector<double>& totals_ms = trial.task_ms[outcome.lane];
  totals_ms.resize(plan.lanes[outcome.lane].tasks.size());
  for (const TaskRun& run : outcome.runs) totals_ms[run.task] += run.end_ms - run.start_ms;
}

}  // namespace

// A trial has three phases. The first frames fill the lanes, and the window of measurement opens
// when the last of them is delivered. Frames are then counted until the trial is long enough, which
// closes the window. Finally the lanes drain. Those last frames are not counted, but the work that
// they did inside the window is, or the units would seem idle towards its end.
Trial measure_trial(Pipeline& pipeline, const std::vector<Frame>& frames, TrialLength length,
                    std::vector<TaskRun>* runs) {
  const std::vector<Lane>& lanes = pipeline.plan().lanes;
  std::vector<std::vector<double>> ends_ms(lanes.size());
  Trial trial = empty_trial(pipeline.scope());
  double start_ms = 0;
  double end_ms = kInfinity;  // until the window closes
  size_t fed = 0;
  const auto next_frame = [&]() -> std::optional<Frame> {
    if (end_ms < kInfinity) return std::nullopt;
    return frames[fed++ % frames.size()];
  };
  Stream stream(pipeline, next_frame, OutputUse::kDiscard);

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

    for (const TaskRun& run : outcome->runs) add_unit_time(pipeline, run, start_ms, end_ms, trial);
    if (end_ms < kInfinity) continue;

    trial.latencies_ms.push_back(outcome->delivered_ms - outcome->admitted_ms);
    trial.lanes.push_back(outcome->lane);
    count_tasks(pipeline.plan(), *outcome, trial);
    if (runs != nullptr) runs->insert(runs->end(), outcome->runs.begin(), outcome->runs.end());
    trial.elapsed_ms = outcome->delivered_ms - start_ms;

    const int counted = isize(trial.latencies_ms);
    if (counted < length.frames || trial.elapsed_ms <= length.ms) continue;
    if (counted >= kEnoughToCount) {
      trial.fps = 1000 * counted / trial.elapsed_ms;
    } else {
      std::vector<double> rates;
      rates.reserve(lanes.size());
      for (int l = 0; l < isize(lanes); ++l) {
        rates.push_back(lane_fps(ends_ms[l], lanes[l].frames_in_flight));
      }
      if (contains(rates, 0.0)) continue;
      trial.fps = sum(rates);
    }
    end_ms = outcome->delivered_ms;
  }
  return trial;
}

Trial measure_trial(const std::function<void(const Frame&)>& run, const std::vector<Frame>& frames,
                    TrialLength length) {
  Trial trial;
  run(frames.front());
  const double start_ms = now_ms();
  while (isize(trial.latencies_ms) < length.frames || trial.elapsed_ms <= length.ms) {
    throw_if_interrupted();
    run(frames[trial.latencies_ms.size() % frames.size()]);
    const double elapsed_ms = now_ms() - start_ms;
    trial.latencies_ms.push_back(elapsed_ms - trial.elapsed_ms);
    trial.lanes.push_back(0);
    trial.elapsed_ms = elapsed_ms;
  }
  trial.fps = 1000 * isize(trial.latencies_ms) / trial.elapsed_ms;
  return trial;
}

Trial measure_one_frame(Pipeline& pipeline, const Frame& frame, std::vector<TaskRun>* runs) {
  throw_if_interrupted();
  Trial trial = empty_trial(pipeline.scope());
  const double start_ms = now_ms();
  std::vector<Pipeline::Ticket> tickets(pipeline.capacity());
  for (Pipeline::Ticket& ticket : tickets) ticket = pipeline.submit(frame);

  for (const Pipeline::Ticket& ticket : tickets) {
    const Outcome outcome = pipeline.take(ticket);
    outputs_or_throw(outcome);
    for (const TaskRun& run : outcome.runs) {
      add_unit_time(pipeline, run, start_ms, kInfinity, trial);
    }
    if (runs != nullptr) runs->insert(runs->end(), outcome.runs.begin(), outcome.runs.end());
    const double end_ms = std::ranges::max(outcome.runs, {}, &TaskRun::end_ms).end_ms;
    trial.fps += 1000 / (end_ms - outcome.admitted_ms);
    trial.latencies_ms.push_back(outcome.delivered_ms - outcome.admitted_ms);
    trial.lanes.push_back(outcome.lane);
    count_tasks(pipeline.plan(), outcome, trial);
    trial.elapsed_ms = outcome.delivered_ms - start_ms;
  }
  return trial;
}

void wait_until_idle() {
  constexpr std::chrono::milliseconds kLook{4};
  constexpr int kMostLooks = 100;
  constexpr double kIdleShare = 0.1;
  for (int look = 0; look < kMostLooks; ++look) {
    const std::clock_t before = std::clock();
    std::this_thread::sleep_for(kLook);
    if (1000.0 * (std::clock() - before) / CLOCKS_PER_SEC < kIdleShare * kLook.count()) return;
  }
}

Trial measure_at_rate(Pipeline& pipeline, const std::vector<Frame>& frames,
                      const Arrivals& arrivals, std::vector<TaskRun>* runs) {
  constexpr double kLongestWaitMs = 50;
  Trial trial = empty_trial(pipeline.scope());
  const double start_ms = now_ms();
  const auto due_ms = [&](int frame) { return start_ms + 1000 * (frame / arrivals.fps); };
  std::deque<Pipeline::Ticket> tickets;

  // One thread both feeds and collects. Each pass submits a frame if one is due, and then waits for
  // the oldest outcome, for the next frame to be due or, if a due frame is held up, for room.
  for (int fed = 0, taken = 0; taken < arrivals.frames;) {
    throw_if_interrupted();
    const double until_ms = fed < arrivals.frames ? due_ms(fed) - now_ms() : kInfinity;
    if (until_ms <= 0 && (arrivals.drops || pipeline.has_room())) {
      const Frame& frame = frames[fed++ % frames.size()];
      tickets.push_back(arrivals.drops ? pipeline.submit_live(frame) : pipeline.submit(frame));
    }

    const Pipeline::Ticket oldest = tickets.empty() ? nullptr : tickets.front();
    const bool is_held_up = until_ms <= 0 && !arrivals.drops;
    pipeline.wait(oldest, is_held_up,
                  is_held_up ? kLongestWaitMs : std::min(until_ms, kLongestWaitMs));
    if (!oldest || !pipeline.is_available(oldest)) continue;

    tickets.pop_front();
    const Outcome outcome = pipeline.take(oldest);
    const double from_ms = due_ms(taken++);
    trial.elapsed_ms = outcome.delivered_ms - start_ms;
    if (outcome.is_dropped) {
      ++trial.dropped;
      continue;
    }
    outputs_or_throw(outcome);
    trial.latencies_ms.push_back(outcome.delivered_ms - from_ms);
    trial.lanes.push_back(outcome.lane);
    for (const TaskRun& run : outcome.runs) {
      add_unit_time(pipeline, run, start_ms, kInfinity, trial);
    }
    if (runs != nullptr) runs->insert(runs->end(), outcome.runs.begin(), outcome.runs.end());
  }

  // The last frame's period counts in full, so that the rate cannot exceed that of the source.
  trial.elapsed_ms = std::max(trial.elapsed_ms, due_ms(arrivals.frames) - start_ms);
  trial.fps = 1000 * isize(trial.latencies_ms) / trial.elapsed_ms;
  return trial;
}

Measurement summarise(const std::vector<Trial>& trials) {
  std::vector<double> latencies_ms;
  std::map<int, std::vector<double>> by_lane;
  std::vector<double> rates;
  for (const Trial& trial : trials) {
    for (int i = 0; i < isize(trial.lanes); ++i) {
      latencies_ms.push_back(trial.latencies_ms[i]);
      by_lane[trial.lanes[i]].push_back(trial.latencies_ms[i]);
    }
    rates.push_back(trial.fps);
  }

  Measurement result{.p50_ms = median(latencies_ms),
                     .p99_ms = quantile(latencies_ms, 0.99),
                     .fps = median(rates),
                     .spread = (quantile(rates, 0.75) - quantile(rates, 0.25)) / median(rates),
                     .frames = isize(latencies_ms),
                     .trials = isize(trials)};
  for (const auto& [lane, ms] : by_lane) {
    result.latency_ms = std::max(result.latency_ms, median(ms));
  }
  return result;
}

std::vector<double> mean_task_ms(const std::vector<Trial>& trials) {
  std::vector<double> means_ms;
  for (int lane = 0; lane < isize(trials.front().task_ms); ++lane) {
    std::vector<double> totals_ms;
    double frames = 0;
    for (const Trial& trial : trials) {
      frames += static_cast<double>(std::ranges::count(trial.lanes, lane));
      const std::vector<double>& own_ms = trial.task_ms[lane];
      totals_ms.resize(std::max(totals_ms.size(), own_ms.size()));
      for (int task = 0; task < isize(own_ms); ++task) totals_ms[task] += own_ms[task];
    }
    if (frames == 0) return {};
    for (const double ms : totals_ms) means_ms.push_back(ms / frames);
  }
  return means_ms;
}

}  // namespace parapipe
