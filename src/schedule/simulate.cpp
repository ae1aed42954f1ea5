// Each lane is simulated alone. That is exact, because lanes share no unit and the buffer of
// results never stalls one. A result may wait for an earlier frame of another lane, but no longer
// than that frame takes, so a plan's slowest frame is the slowest frame of one of its lanes. The
// exceptions are contention and a core that drives another lane's accelerator. combine.cpp allows
// for those.
//
// We want the steady state, and a pipeline takes an unknown number of frames to reach it. So a lane
// runs until its state, seen from the moment at which a frame leaves, equals an earlier state. The
// frames between the two then repeat for ever, and the result is exact. A lane that does not repeat
// runs for a set number of frames, and the first half of them is dropped as warm-up.
#include "schedule/simulate.h"

#include <bit>
#include <cmath>
#include <cstdint>
#include <optional>
#include <unordered_map>
#include <utility>

#include "base/stats.h"
#include "schedule/clock_scaling.h"
#include "schedule/dispatcher.h"

namespace parapipe {
namespace {

/// Times closer than this fraction of a frame's work are one moment.
constexpr double kResolution = 1e-10;
/// A lane of free operators still has a finite frame rate.
constexpr double kShortestPeriodMs = 1e-9;
/// The length of a quick simulation. A round is as many frames as are in flight.
constexpr int kFewestRounds = 8;

/// Combines two values into one hash.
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
    if (has_driver_costs(table)) {
      for (const Task& task : lane.tasks) driver_ms_.push_back(driver_ms(table, task));
      driving_until_ms_.resize(table.unit_count(), 0);
    }
    has_contention_ = has_contention(table);
    if (has_contention_ || !driver_ms_.empty()) running_.resize(lane.tasks.size());
    tick_ms_ = std::max(sum(durations_ms_), kShortestPeriodMs) * kResolution;
  }

  /// The latencies of a run of frames that stands for the steady state.
  std::vector<double> steady_latencies(int most_frames) {
    std::unordered_map<uint64_t, int> frames_left_at;  // by the hash of a state
    while (true) {
      run_until_a_frame_leaves();
      if (lane_.frames_in_flight == 1) return latencies_ms_;  // every frame finds the lane empty

      const int left = isize(latencies_ms_);
      const auto [earlier, is_new] = frames_left_at.emplace(state_hash(), left);
      if (!is_new) return {latencies_ms_.begin() + earlier->second, latencies_ms_.end()};
      if (left >= most_frames) return {latencies_ms_.begin() + left / 2, latencies_ms_.end()};
    }
  }

  /// The mean time of each task in the last `frames` frames that have left.
  std::vector<double> mean_task_ms(int frames) const {
    if (running_.empty()) return durations_ms_;

    const int tasks = isize(lane_.tasks);
    std::vector<double> means_ms(tasks, 0);
    for (int frame = isize(latencies_ms_) - frames; frame < isize(latencies_ms_); ++frame) {
      for (int task = 0; task < tasks; ++task) {
        means_ms[task] += taken_ms_[frame * tasks + task] / frames;
      }
    }
    return means_ms;
  }

  int64_t finished_jobs() const {
    return std::accumulate(frames_done_.begin(), frames_done_.end(), int64_t{0});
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

  /// A task holds its units, so it runs for one frame at a time.
  struct Running {
    double start_ms = 0;
    /// The factor of contention that the time of its end allows for.
    double slowdown = 1;
  };

  void run_until_a_frame_leaves() {
    const size_t left_before = latencies_ms_.size();
    while (latencies_ms_.size() == left_before) {
      while (dispatcher_.has_room()) {
        dispatcher_.admit();
        admitted_ms_.push_back(now_ms_);
        taken_ms_.resize(admitted_ms_.size() * running_.size());
      }
      dispatcher_.dispatch([&](Job job) {
        const double end_ms =
            driver_ms_.empty() ? now_ms_ + durations_ms_[job.task] : start_beside_drivers(job);
        push({end_ms, job, true});
        if (!running_.empty()) running_[job.task] = {.start_ms = now_ms_};
        if (recorded_) recorded_->push_back({job.frame, job.task, now_ms_, end_ms});
      });
      if (has_contention_) apply_contention();

      ensure(!events_.empty(), "a valid lane never stalls");
      now_ms_ = events_.front().at_ms;
      while (!events_.empty() && events_.front().at_ms <= now_ms_ + tick_ms_) {
        std::pop_heap(events_.begin(), events_.end());
        const Event event = events_.back();
        events_.pop_back();
        if (event.ends_task) {
          end_task(event.job);
        } else {
          dispatcher_.arrive(event.job);
        }
      }
    }
  }

  /// Returns when a job that starts now will end. A driver does its work at the start of its task,
  /// and interrupts whatever its core is computing.
  double start_beside_drivers(Job job) {
    const int processor = lane_.tasks[job.task].processor;
    double start_ms = now_ms_;
    for (const int unit : table_.units[processor]) {
      start_ms = std::max(start_ms, driving_until_ms_[unit]);
    }

    const int core = table_.drivers[processor];
    const double end_ms = start_ms + durations_ms_[job.task];
    if (core == kNone) return end_ms;

    for (Event& event : events_) {
      const bool is_on_core = table_.unit_sets[lane_.tasks[event.job.task].processor][core];
      if (event.ends_task && is_on_core) event.at_ms += driver_ms_[job.task];
    }
    std::make_heap(events_.begin(), events_.end());
    driving_until_ms_[core] = std::max(now_ms_, driving_until_ms_[core]) + driver_ms_[job.task];
    return std::max(end_ms, driving_until_ms_[core]);
  }

  /// Moves the end of each running task, as if those that run now went on until then.
  void apply_contention() {
    const auto processor_of = [&](const Event& event) {
      return lane_.tasks[event.job.task].processor;
    };
    double all_pressure = 0;
    for (const Event& event : events_) {
      if (event.ends_task) all_pressure += pressure(table_, processor_of(event));
    }

    for (Event& event : events_) {
      if (!event.ends_task) continue;
      const int p = processor_of(event);
      const double factor =
          contention_factor(sensitivity(table_, p), all_pressure - pressure(table_, p));
      const double before = std::exchange(running_[event.job.task].slowdown, factor);
      event.at_ms = now_ms_ + (event.at_ms - now_ms_) * factor / before;
    }
    std::make_heap(events_.begin(), events_.end());
  }

  void end_task(Job job) {
    if (!running_.empty()) {
      taken_ms_[job.frame * running_.size() + job.task] = now_ms_ - running_[job.task].start_ms;
    }
    if (recorded_ && !running_.empty()) {
      const auto is_its_run = [&](const TaskTime& run) { return Job{run.frame, run.task} == job; };
      std::find_if(recorded_->rbegin(), recorded_->rend(), is_its_run)->end_ms = now_ms_;
    }
    ++frames_done_[job.task];
    const int from = lane_.tasks[job.task].processor;
    for (const Arc& arc : inputs_.successors(job.task)) {
      const Job reader{job.frame, arc.node};
      const double delay_ms = transfer_ms(table_, from, lane_.tasks[arc.node].processor, arc);
      if (delay_ms > 0) {
        push({now_ms_ + delay_ms, reader, false});
      } else {
        dispatcher_.arrive(reader);
      }
    }

    if (dispatcher_.finish(job)) latencies_ms_.push_back(now_ms_ - admitted_ms_[job.frame]);
  }

  void push(const Event& event) {
    events_.push_back(event);
    std::push_heap(events_.begin(), events_.end());
  }

  /// A hash of all that decides the future, with times and frame numbers counted from now. Times
  /// are rounded, so that sums which differ only in their last digits give the same hash.
  uint64_t state_hash() const {
    const auto ticks = [&](double ms) { return std::llround(ms / (100 * tick_ms_)); };
    const int64_t oldest = std::ssize(latencies_ms_);

    uint64_t hash = 0;
    for (const int64_t done : frames_done_) hash = mix(hash, done - oldest);
    for (size_t frame = oldest; frame < admitted_ms_.size(); ++frame) {
      hash = mix(hash, ticks(now_ms_ - admitted_ms_[frame]));
    }
    for (const double until_ms : driving_until_ms_) {
      hash = mix(hash, ticks(std::max(0.0, until_ms - now_ms_)));
    }
    for (const Event& event : events_) {  // a sum, since the heap's order is incidental
      const uint64_t what = mix(event.job.frame - oldest, 2 * event.job.task + event.ends_task);
      hash += mix(what, ticks(event.at_ms - now_ms_));
    }
    return hash;
  }

  const CostTable& table_;
  const Lane& lane_;
  /// Which tasks feed which.
  Dag inputs_;
  Dispatcher dispatcher_;
  /// By task.
  std::vector<double> durations_ms_;
  /// By task and by unit. Both are empty if no driver has a cost.
  std::vector<double> driver_ms_;
  std::vector<double> driving_until_ms_;
  bool has_contention_ = false;
  /// By task, and by frame and task. Both are empty if every task takes just its duration.
  std::vector<Running> running_;
  std::vector<double> taken_ms_;
  /// Events that are closer than this happen together.
  double tick_ms_ = 0;
  double now_ms_ = 0;
  /// A heap.
  std::vector<Event> events_;
  /// By task: how many frames it has finished.
  std::vector<int64_t> frames_done_;
  /// By frame. A frame has a latency once it has left.
  std::vector<double> admitted_ms_;
  std::vector<double> latencies_ms_;
  std::optional<std::vector<TaskTime>> recorded_;
};

/// When to give up waiting for the lane to repeat. It is a whole, even number of rounds, so that
/// the half which counts is whole rounds too.
int frames_to_simulate(const Lane& lane, Effort effort) {
  constexpr int kMostRounds = 1000;
  constexpr int kJobsInFullSimulation = 100'000;

  int rounds = kFewestRounds;
  if (effort == Effort::kFull) {
    const int affordable = kJobsInFullSimulation / isize(lane.tasks) / lane.frames_in_flight;
    rounds = std::clamp(affordable, kFewestRounds, kMostRounds);
  }
  return 2 * (rounds / 2) * lane.frames_in_flight;
}

std::vector<LaneScore::DriverCore> use_of_driver_cores(const CostTable& table, const Lane& lane) {
  if (!has_driver_costs(table)) return {};
  const std::vector<double> driving_ms = driver_loads_ms(table, lane);
  const std::vector<double> loads_ms = unit_loads_ms(table, lane);

  std::vector<LaneScore::DriverCore> cores(table.unit_count());
  for (int unit = 0; unit < isize(cores); ++unit) {
    cores[unit] = {driving_ms[unit], loads_ms[unit] - driving_ms[unit]};
  }
  return cores;
}

/// The time for which the busiest unit works on a frame.
double busiest_unit_ms(const CostTable& table, const Lane& lane,
                       const std::vector<double>& task_ms) {
  const double uncontended_ms = std::ranges::max(unit_loads_ms(table, lane));
  if (!has_contention(table)) return uncontended_ms;

  std::vector<double> loads_ms(table.unit_count(), 0);
  for (int task = 0; task < isize(task_ms); ++task) {
    for (const int unit : table.units[lane.tasks[task].processor]) loads_ms[unit] += task_ms[task];
  }
  return std::max(uncontended_ms, std::ranges::max(loads_ms));
}

/// Each task counts for as long as it runs. The score must have its times.
void add_contention(const CostTable& table, const Lane& lane, LaneScore& score) {
  const double all_tasks_ms = std::max(sum(score.task_ms), kShortestPeriodMs);
  for (int t = 0; t < isize(lane.tasks); ++t) {
    const Task& task = lane.tasks[t];
    score.pressure += pressure(table, task.processor) * score.task_ms[t] / score.period_ms;
    score.sensitivity +=
        sensitivity(table, task.processor) * task_duration_ms(table, task) / all_tasks_ms;
  }
}

}  // namespace

std::vector<TaskTime> timeline(const CostTable& table, const Lane& lane, int frames) {
  return LaneSimulation(table, lane).record(frames);
}

LaneScore score_lane(const CostTable& table, const Lane& lane, Effort effort) {
  if (!lane.splits.empty()) {
    return score_lane(with_parts(table, lane), {lane.frames_in_flight, lane.tasks}, effort);
  }

  LaneSimulation simulation(table, lane);
  const int most_frames = frames_to_simulate(lane, effort);
  const std::vector<double> latencies_ms = simulation.steady_latencies(most_frames);

  // The lane is always full, so by Little's law the period is the mean latency divided by the
  // frames in flight. If the frames that we kept are not exactly steady, that could come out
  // shorter than the load of the busiest unit, which no lane can sustain.
  const double mean_latency_ms = sum(latencies_ms) / isize(latencies_ms);
  std::vector<double> task_ms = simulation.mean_task_ms(isize(latencies_ms));
  const double period_ms = std::max({mean_latency_ms / lane.frames_in_flight,
                                     busiest_unit_ms(table, lane, task_ms), kShortestPeriodMs});

  LaneScore score{
      .latency_ms = std::max(std::ranges::max(latencies_ms), period_ms * lane.frames_in_flight),
      .period_ms = period_ms,
      .active_mj = active_mj(table, lane.tasks),
      .simulated_jobs = simulation.finished_jobs(),
      .is_final =
          lane.frames_in_flight == 1 || most_frames == frames_to_simulate(lane, Effort::kFull),
      .cores = use_of_driver_cores(table, lane),
      .task_ms = std::move(task_ms)};
  if (has_contention(table)) add_contention(table, lane, score);
  score.cpu_ms = cpu_ms(table, lane, score.task_ms, score.latency_ms);
  score.cores_used = cores_used(table, lane);
  return score;
}

int64_t most_quick_jobs(int tasks, int frames_in_flight) {
  // When the last frame leaves, another round is under way.
  const int frames = frames_in_flight == 1 ? 1 : (kFewestRounds + 1) * frames_in_flight;
  return int64_t{tasks} * frames;
}

Prediction predict(const CostTable& table, const Plan& plan) {
  if (lowers_a_clock(plan.clocks, table.clocks))
    return predict(at_clocks(table, plan.clocks), plan);

  std::vector<LaneScore> scores;
  scores.reserve(plan.lanes.size());
  for (const Lane& lane : plan.lanes) scores.push_back(score_lane(table, lane));
  return predict(table, plan, scores);
}

Prediction predict(const CostTable& table, const Plan& plan, const std::vector<LaneScore>& scores) {
  Prediction predicted = combine(table, scores);
  predicted.task_ms = task_times_ms(scores);

  // A frame alone goes to the first lane.
  const Lane& first = plan.lanes.front();
  predicted.unloaded_latency_ms =
      first.frames_in_flight == 1 ? scores.front().latency_ms
                                  : score_lane(table, {1, first.tasks, first.splits}).latency_ms;
  return predicted;
}

}  // namespace parapipe
