// One thread feeds all the streams and collects their outcomes. It never blocks in one of them, so
// a stream that cannot keep up delays no other's frames.
#include "runtime/measure_streams.h"

#include <chrono>
#include <cmath>
#include <ctime>
#include <deque>
#include <future>

#include "base/stats.h"
#include "platform/cpus.h"

namespace parapipe {
namespace {

constexpr double kLongestSleepMs = 50;

/// Once the time is up, streams that are behind get this fraction of it again to catch up.
constexpr double kShareForCatchingUp = 0.25;

/// Multiples of the golden ratio spread the cameras' phases evenly, whatever their number.
constexpr double kPhaseStep = 0.618033988749895;

class StreamsRun {
 public:
  StreamsRun(const Workload& streams, const std::vector<BoundPlan>& plans,
             const Pipelines& pipelines, const std::vector<std::vector<Frame>>& frames,
             StreamsTrial trial)
      : streams_(streams),
        plans_(plans),
        pipelines_(pipelines),
        frames_(frames),
        trial_(trial),
        feeds_(streams.size()) {
    result_.streams.resize(streams.size());
    result_.runs.resize(streams.size());
    for (int s = 0; s < isize(streams); ++s) {
      const PlanScope& scope = plans[s].scope;
      result_.streams[s].observed_ms.resize(scope.processor_count());
      result_.streams[s].expected_ms.resize(scope.processor_count());
      for (const std::string& name : scope.unit_names) {
        feeds_[s].units.push_back(intern(result_.unit_names, name));
      }
    }
    result_.loads.resize(result_.unit_names.size());
  }

  DeploymentMeasurement run() {
    const std::shared_ptr<Executor> executor = pipelines_.front()->setting().executor.get();
    const std::clock_t cpu_before = std::clock();
    start_ms_ = now_ms();
    end_ms_ = start_ms_ + trial_.ms;

    std::unique_lock lock(executor->mutex);
    executor->scheduler.forget_rates();
    while (true) {
      const int64_t frames_left = executor->frames_left;
      lock.unlock();
      throw_if_interrupted();
      const std::optional<double> wake_ms = serve_all();
      if (!wake_ms) break;

      lock.lock();
      const double sleep_ms = std::min(kLongestSleepMs, *wake_ms - now_ms());
      executor->frame_has_left.wait_for(lock, std::chrono::duration<double, std::milli>(sleep_ms),
                                        [&] { return executor->frames_left != frames_left; });
    }

    const double elapsed_ms = std::max(trial_.ms, now_ms() - start_ms_);
    result_.seconds = elapsed_ms / 1000;
    result_.cpu_cores =
        static_cast<double>(std::clock() - cpu_before) / CLOCKS_PER_SEC / result_.seconds;
    for (double& load : result_.loads) load /= elapsed_ms;
    for (int s = 0; s < isize(streams_); ++s) summarise_stream(s);
    return std::move(result_);
  }

 private:
  struct StreamFeed {
    /// By the unit of its scope, the position among all units.
    std::vector<int> units;
    /// A camera's frames follow from their count. A follower's are listed with their times.
    int64_t submitted = 0;
    std::deque<double> due_ms;
    std::deque<Pipeline::Ticket> tickets;
    std::vector<double> latencies_ms;
  };

  bool is_camera(int s) const { return streams_[s].follows == kNone && streams_[s].fps > 0; }

  /// Each camera has its first frame within the trial, however slow it is.
  double camera_due_ms(int s, int64_t frame) const {
    const double period_ms = 1000 / streams_[s].fps;
    const double phase_ms = std::fmod(s * kPhaseStep, 1) * std::min(period_ms, trial_.ms);
    const double due_ms = start_ms_ + phase_ms + static_cast<double>(frame) * period_ms;
    return due_ms < end_ms_ ? due_ms : kInfinity;
  }

  /// A stream with no rate goes no faster than its followers can.
  bool is_held_back(int leader) const {
    return std::ranges::any_of(indices(isize(streams_)), [&](int s) {
      return head_of_chain(streams_, s).first == leader && !feeds_[s].due_ms.empty();
    });
  }

  /// It is infinite if no frame is known to be coming.
  double next_due_ms(int s) const {
    const StreamFeed& feed = feeds_[s];
    if (is_camera(s)) return camera_due_ms(s, feed.submitted);
    if (streams_[s].follows != kNone) return feed.due_ms.empty() ? kInfinity : feed.due_ms.front();

    const double at_ms = now_ms();
    const bool is_wanted = feed.submitted == 0 || (at_ms < end_ms_ && !is_held_back(s));
    return is_wanted && isize(feed.tickets) < pipelines_[s]->capacity() ? at_ms : kInfinity;
  }

  /// Returns when a frame is next due, or nothing once all is done.
  std::optional<double> serve_all() {
    for (int s = 0; s < isize(streams_); ++s) collect(s);

    const bool gives_up = now_ms() > end_ms_ + kShareForCatchingUp * trial_.ms;
    double wake_ms = kInfinity;
    bool is_done = true;
    for (int s = 0; s < isize(streams_); ++s) {
      StreamFeed& feed = feeds_[s];
      Pipeline& pipeline = *pipelines_[s];
      double due_ms = next_due_ms(s);
      const bool may_submit = !gives_up || feed.submitted == 0;

      // The bound lets the other streams be served, however many of this one's frames are due.
      constexpr int kMostAtOnce = 1000;
      const auto has_room = [&] { return streams_[s].drops || pipeline.has_room(); };
      for (int n = 0; n < kMostAtOnce && may_submit && due_ms <= now_ms() && has_room(); ++n) {
        const Frame& frame = frames_[s][feed.submitted++ % isize(frames_[s])];
        feed.tickets.push_back(streams_[s].drops
                                   ? pipeline.submit_live(frame, {}, due_ms)
                                   : pipeline.submit(frame, {}, OutputUse::kDiscard, due_ms));
        if (streams_[s].follows != kNone) feed.due_ms.pop_front();
        due_ms = next_due_ms(s);
      }

      if (may_submit && has_room()) wake_ms = std::min(wake_ms, due_ms);
      if (!feed.tickets.empty() || (may_submit && due_ms < kInfinity)) is_done = false;
    }
    return is_done ? std::nullopt : std::optional(wake_ms);
  }

  void collect(int s) {
    StreamFeed& feed = feeds_[s];
    while (!feed.tickets.empty() && pipelines_[s]->is_available(feed.tickets.front())) {
      const Outcome outcome = pipelines_[s]->take(feed.tickets.front());
      feed.tickets.pop_front();
      if (outcome.is_dropped) {
        ++result_.streams[s].dropped;
        continue;
      }
      if (!outcome.error.empty()) {
        fail("stream '{}', frame {}: {}", streams_[s].name, outcome.frame, outcome.error);
      }

      for (int follower = 0; follower < isize(streams_); ++follower) {
        if (streams_[follower].follows != s) continue;
        std::deque<double>& due_ms = feeds_[follower].due_ms;
        due_ms.insert(due_ms.end(),
                      frames_for_result(streams_[follower], std::ssize(feed.latencies_ms)),
                      outcome.delivered_ms);
      }
      feed.latencies_ms.push_back(outcome.delivered_ms - outcome.handed_in_ms);
      count_tasks_of(s, outcome);
    }
  }

  void count_tasks_of(int s, const Outcome& outcome) {
    const BoundPlan& bound = plans_[s];
    StreamMeasurement& measured = result_.streams[s];
    const int first_task = first_task_of_lane(bound.plan, outcome.lane);
    for (const TaskRun& run : outcome.runs) {
      const int processor = bound.plan.lanes[run.lane].tasks[run.task].processor;
      const double ms = run.end_ms - run.start_ms;
      for (const int unit : bound.scope.units[processor])
        result_.loads[feeds_[s].units[unit]] += ms;
      if (bound.expected.task_ms.empty()) continue;
      measured.observed_ms[processor] += ms;
      measured.expected_ms[processor] += bound.expected.task_ms[first_task + run.task];
    }

    if (kept_runs_ >= trial_.most_runs) {
      result_.has_all_runs = false;
      return;
    }
    kept_runs_ += outcome.runs.size();
    std::ranges::copy(outcome.runs, std::back_inserter(result_.runs[s]));
  }

  /// A frame that was due, and never found room, has missed its deadline.
  void summarise_stream(int s) {
    const StreamFeed& feed = feeds_[s];
    StreamMeasurement& measured = result_.streams[s];
    auto unserved = std::ssize(feed.due_ms);
    if (is_camera(s)) {
      const double left_ms = end_ms_ - camera_due_ms(s, feed.submitted);
      unserved = left_ms > 0 ? std::llround(std::ceil(left_ms * streams_[s].fps / 1000)) : 0;
    }

    const double deadline_ms = streams_[s].deadline_ms.value_or(kInfinity);
    measured.frames = feed.submitted + unserved;
    measured.missed_deadlines = unserved + std::ranges::count_if(feed.latencies_ms, [&](double ms) {
                                  return ms > deadline_ms;
                                });
    measured.fps = isize(feed.latencies_ms) / result_.seconds;
    measured.p50_ms = median(feed.latencies_ms);
    measured.p95_ms = quantile(feed.latencies_ms, 0.95);
    measured.p99_ms = quantile(feed.latencies_ms, 0.99);
    measured.worst_ms = std::ranges::max(feed.latencies_ms);
    if (sum(measured.expected_ms) > 0) {
      measured.drift = sum(measured.observed_ms) / sum(measured.expected_ms) - 1;
    }
  }

  const Workload& streams_;
  const std::vector<BoundPlan>& plans_;
  const Pipelines& pipelines_;
  const std::vector<std::vector<Frame>>& frames_;
  const StreamsTrial trial_;
  std::vector<StreamFeed> feeds_;
  DeploymentMeasurement result_;
  double start_ms_ = 0;
  double end_ms_ = 0;
  size_t kept_runs_ = 0;
};

/// Gives each lane a few frames, since its first are slow. A frame goes to the first with room.
void warm_up_stream(const StreamSpec& stream, Pipeline& pipeline,
                    const std::vector<Frame>& frames) {
  constexpr int kFewestRounds = 2;
  constexpr int kMostRounds = 4;
  for (int round = 0; round < std::clamp(isize(frames), kFewestRounds, kMostRounds); ++round) {
    const Frame& frame = frames[round % isize(frames)];
    std::vector<Pipeline::Ticket> tickets(pipeline.capacity());
    for (Pipeline::Ticket& ticket : tickets) ticket = pipeline.submit(frame);
    for (const Pipeline::Ticket& ticket : tickets) {
      const std::string error = pipeline.take(ticket).error;
      if (!error.empty()) fail("stream '{}': {}", stream.name, error);
    }
  }
}

}  // namespace

void warm_up(const Workload& streams, const Pipelines& pipelines,
             const std::vector<std::vector<Frame>>& frames) {
  for (int s = 0; s < isize(streams); ++s) {
    naming_the_stream(streams[s], [&] { warm_up_stream(streams[s], *pipelines[s], frames[s]); });
  }
}

DeploymentMeasurement measure_streams(const Workload& streams, const std::vector<BoundPlan>& plans,
                                      const Pipelines& pipelines,
                                      const std::vector<std::vector<Frame>>& frames,
                                      StreamsTrial trial) {
  // The cores may all be computing when a frame is due, and the feeder must then get one at once.
  const auto feed = [&] {
    ask_for_a_short_time_slice();
    return StreamsRun(streams, plans, pipelines, frames, trial).run();
  };
  return std::async(std::launch::async, feed).get();
}

}  // namespace parapipe
