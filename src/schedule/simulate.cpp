// Lanes share no unit and the result buffer never stalls one, so each is simulated alone. Waiting
// for an earlier frame of another lane ends no later than that frame does, so a plan's slowest
// frame is the slowest frame of one of its lanes.
//
// A lane runs until its state, seen from the moment a frame leaves, equals an earlier state. The
// frames between the two then repeat for ever, and the result is exact. Otherwise it runs for a set
// number of frames and the first half is dropped.
#include "schedule/simulate.h"

#include <bit>
#include <cstdint>
#include <unordered_map>

#include "base/stats.h"
#include "formats/parts.h"
#include "schedule/dispatcher.h"

namespace parapipe {
namespace {

/// Times closer than this fraction of a frame's work are one moment.
constexpr double kResolution = 1e-10;
/// A lane of free operators still has a finite frame rate.
constexpr double kShortestPeriodMs = 1e-9;

uint64_t mix(uint64_t a, uint64_t b) {
  const uint64_t x = (std::rotl(a, 23) ^ b) * 0x9E3779B97F4A7C15ULL + 1;
  return (x ^ (x >> 31)) * 0xBF58476D1CE4E5B9ULL;
}

class LaneSimulation {
 public:
  LaneSimulation(const CostTable& table, const Lane& lane)
      : table_(table),
        lane_(lane),
        inputs_(task_graph(lane.tasks, table.dag)),
        dispatcher_(lane, inputs_, table),
        frames_done_(lane.tasks.size(), 0) {
    for (const Task& task : lane.tasks) durations_ms_.push_back(task_duration_ms(table, task));
    tick_ms_ = std::max(sum(durations_ms_), kShortestPeriodMs) * kResolution;
  }

  /// The latencies of a stretch of frames that stands for the steady state.
  std::vector<double> steady_latencies(int most_frames) {
    std::unordered_map<uint64_t, int> seen;  // a state, and how many frames had left by then
    while (true) {
      run_until_a_frame_leaves();
      const int left = isize(latencies_ms_);
      if (lane_.frames_in_flight == 1) return latencies_ms_;
      const auto [earlier, is_new] = seen.emplace(state(), left);
      if (!is_new) return {latencies_ms_.begin() + earlier->second, latencies_ms_.end()};
      if (left >= most_frames) return {latencies_ms_.begin() + left / 2, latencies_ms_.end()};
    }
  }

  std::vector<TaskTime> record(int frames) {
    recorded_.emplace();
    while (isize(latencies_ms_) < frames) run_until_a_frame_leaves();
    return *recorded_;
  }

 private:
  struct Event {
    double at_ms;
    Job job;
    bool ends_task;  // or else an input arrives

    bool operator<(const Event& other) const { return at_ms > other.at_ms; }  // earliest on top
  };

  void run_until_a_frame_leaves() {
    const size_t left_before = latencies_ms_.size();
    while (latencies_ms_.size() == left_before) {
      while (dispatcher_.has_room()) {
        dispatcher_.admit();
        admitted_ms_.push_back(now_ms_);
      }
      dispatcher_.dispatch([&](Job job) {
        const double end_ms = now_ms_ + durations_ms_[job.task];
        push({end_ms, job, true});
        if (recorded_) recorded_->push_back({job.frame, job.task, now_ms_, end_ms});
      });
      ensure(!events_.empty(), "a valid lane never stalls");
      now_ms_ = events_.front().at_ms;
      while (!events_.empty() && events_.front().at_ms <= now_ms_ + tick_ms_) {
        std::pop_heap(events_.begin(), events_.end());
        const Event event = events_.back();
        events_.pop_back();
        event.ends_task ? end_task(event.job) : dispatcher_.arrive(event.job);
      }
    }
  }

  void end_task(Job job) {
    ++frames_done_[job.task];
    for (const Arc& arc : inputs_.successors(job.task)) {
      const double delay_ms = table_.delay_ms(lane_.tasks[job.task].processor,
                                              lane_.tasks[arc.node].processor, arc.bytes);
      const Job consumer{job.frame, arc.node};
      delay_ms > 0 ? push({now_ms_ + delay_ms, consumer, false}) : dispatcher_.arrive(consumer);
    }
    if (dispatcher_.finish(job)) latencies_ms_.push_back(now_ms_ - admitted_ms_[job.frame]);
  }

  void push(const Event& event) {
    events_.push_back(event);
    std::push_heap(events_.begin(), events_.end());
  }

  /// A hash of all that decides the future, with times and frame numbers counted from now.
  uint64_t state() const {
    const auto ticks = [&](double ms) { return std::llround(ms / (100 * tick_ms_)); };
    const int64_t oldest = std::ssize(latencies_ms_);
    uint64_t hash = 0;
    for (const int64_t done : frames_done_) hash = mix(hash, done - oldest);
    for (size_t frame = oldest; frame < admitted_ms_.size(); ++frame) {
      hash = mix(hash, ticks(now_ms_ - admitted_ms_[frame]));
    }
    for (const Event& event : events_) {  // a sum, since the heap's order is incidental
      const uint64_t what = mix(event.job.frame - oldest, 2 * event.job.task + event.ends_task);
      hash += mix(what, ticks(event.at_ms - now_ms_));
    }
    return hash;
  }

  const CostTable& table_;
  const Lane& lane_;
  Dag inputs_;
  Dispatcher dispatcher_;
  std::vector<double> durations_ms_;
  double tick_ms_ = 0;
  double now_ms_ = 0;
  std::vector<Event> events_;  // a heap
  std::vector<int64_t> frames_done_;
  std::vector<double> admitted_ms_;
  std::vector<double> latencies_ms_;
  std::optional<std::vector<TaskTime>> recorded_;
};

int frames_to_simulate(const Lane& lane, Effort effort) {
  constexpr int kJobBudget = 100'000;
  const int rounds =
      effort == Effort::kQuick
          ? 8
          : std::clamp(kJobBudget / isize(lane.tasks) / lane.frames_in_flight, 8, 1000);
  return 2 * (rounds / 2) * lane.frames_in_flight;
}

}  // namespace

double active_mj(const CostTable& table, const std::vector<Task>& tasks) {
  std::vector<int> processor_of(table.operator_count());
  double mj = 0;
  for (const Task& task : tasks) {
    for (const int op : task.operators) {
      processor_of[op] = task.processor;
      mj += table.mj[op][task.processor];
    }
  }
  for (const Edge& edge : table.dag.edges()) {
    mj += table.transfer_mj(processor_of[edge.from], processor_of[edge.to], edge.bytes);
  }
  return mj;
}

std::vector<TaskTime> timeline(const CostTable& table, const Lane& lane, int frames) {
  return LaneSimulation(table, lane).record(frames);
}

double task_duration_ms(const CostTable& table, const Task& task) {
  double ms = table.processors[task.processor].task_ms;
  for (const int op : task.operators) ms += table.ms[op][task.processor];
  return ms;
}

std::vector<double> unit_loads_ms(const CostTable& table, const Lane& lane) {
  std::vector<double> loads(table.unit_count(), 0);
  for (const Task& task : lane.tasks) {
    const double ms = task_duration_ms(table, task);
    for (const int unit : table.units[task.processor]) loads[unit] += ms;
  }
  return loads;
}

LaneScore score_lane(const CostTable& table, const Lane& lane, Effort effort) {
  if (!lane.splits.empty()) {
    return score_lane(with_parts(table, lane.splits), {lane.frames_in_flight, lane.tasks}, effort);
  }
  const std::vector<double> latencies =
      LaneSimulation(table, lane).steady_latencies(frames_to_simulate(lane, effort));
  // The lane is always full, so by Little's law the period is the mean latency over the frames in
  // flight. A stretch that is not exactly steady could beat the busiest unit; the lane cannot.
  const double period_ms =
      std::max({sum(latencies) / isize(latencies) / lane.frames_in_flight,
                std::ranges::max(unit_loads_ms(table, lane)), kShortestPeriodMs});
  return {std::max(std::ranges::max(latencies), period_ms * lane.frames_in_flight), period_ms,
          active_mj(table, lane.tasks)};
}

Prediction combine(const CostTable& table, const std::vector<LaneScore>& lanes) {
  Prediction predicted;
  double frames_per_ms = 0;
  double power_w = table.idle_w;
  for (const LaneScore& lane : lanes) {
    predicted.latency_ms = std::max(predicted.latency_ms, lane.latency_ms);
    frames_per_ms += 1 / lane.period_ms;
    power_w += lane.active_mj / lane.period_ms;
  }
  predicted.fps = 1000 * frames_per_ms;
  if (!std::isnan(power_w)) predicted.energy_mj = power_w / frames_per_ms;
  return predicted;
}

Prediction predict(const CostTable& table, const Plan& plan) {
  std::vector<LaneScore> scores;
  scores.reserve(plan.lanes.size());
  for (const Lane& lane : plan.lanes) scores.push_back(score_lane(table, lane));
  Prediction predicted = combine(table, scores);
  // A frame alone goes to the first lane.
  const Lane& first = plan.lanes.front();
  predicted.unloaded_latency_ms = score_lane(table, {1, first.tasks, first.splits}).latency_ms;
  return predicted;
}

}  // namespace parapipe
