#include "schedule/scheduler.h"

#include <cmath>
#include <utility>

namespace parapipe {
namespace {

/// A stream's claim is to a rate a little above its own. A camera whose clock is fast then keeps
/// its claim, and a stream that has sent too many frames gets it back.
constexpr double kClaimedPeriods = 0.9;

/// The number of a follower's frames varies from result to result. This many times the mean may
/// come at once.
constexpr double kBurstOverMean = 4;

/// What a frame is allowed if it has no deadline, and waits in the queue for as long as it takes.
constexpr double kLeastPatienceMs = 1000;

}  // namespace

Pace pace_of(const StreamSpec& stream, int frames_in_flight) {
  Pace pace{.deadline_ms = stream.deadline_ms.value_or(kInfinity)};
  if (stream.follows != kNone) {
    pace.burst = static_cast<int>(kBurstOverMean * std::ceil(stream.per_result));
  }
  if (stream.fps == 0) return pace;

  pace.period_ms = 1000 / stream.fps;
  const double until_dropped_ms = (frames_in_flight + pace.burst) * pace.period_ms;
  pace.allowed_ms = stream.deadline_ms.value_or(std::max(kLeastPatienceMs, until_dropped_ms));
  if (stream.drops) pace.allowed_ms = std::min(pace.allowed_ms, until_dropped_ms);
  return pace;
}

int Scheduler::add_stream(const Pace& pace) {
  streams_.push_back({pace});
  return isize(streams_) - 1;
}

int Scheduler::add_lane(int stream, const Lane& lane, const Dag& tasks, const PlanScope& scope) {
  ScheduledLane added{stream, tasks, Dispatcher(lane, tasks, scope)};
  added.frames.resize(lane.frames_in_flight);
  for (const Task& task : lane.tasks) added.processors.push_back(task.processor);

  added.units.resize(scope.processor_count());
  for (const int processor : processors_of(lane.tasks)) {
    added.units[processor] = units_among(unit_names_, scope, processor);
    added.all_units |= added.units[processor];
  }

  streams_[stream].capacity += lane.frames_in_flight;
  lanes_.push_back(std::move(added));
  return isize(lanes_) - 1;
}

void Scheduler::forget_rates() {
  for (ScheduledStream& stream : streams_) stream.next_frame_ms = -kInfinity;
}

int Scheduler::lane_for_next_frame(std::span<const int> lanes, double handed_in_ms) const {
  // How many other streams' lanes are at work on its units: those that would go first, and all.
  const auto rivals_of = [&](const ScheduledLane& lane) {
    const double deadline_ms = handed_in_ms + streams_[lane.stream].pace.allowed_ms;
    std::pair<int, int> rivals;
    for (const ScheduledLane& other : lanes_) {
      if (other.stream == lane.stream || streams_[other.stream].is_stopped) continue;
      if (other.dispatcher.frames_in_flight() == 0) continue;
      if ((other.all_units & lane.all_units).none()) continue;
      rivals.first += other.latest_deadline_ms <= deadline_ms ? 1 : 0;
      ++rivals.second;
    }
    return rivals;
  };

  int best = kNone;
  std::pair<int, int> fewest;
  for (const int lane : lanes) {
    if (!lanes_[lane].dispatcher.has_room()) continue;
    if (lanes.size() == 1 || streams_.size() == 1) return lane;

    const std::pair<int, int> rivals = rivals_of(lanes_[lane]);
    if (best == kNone || rivals < fewest) {
      best = lane;
      fewest = rivals;
    }
  }
  return best;
}

// This is the generic cell rate algorithm of networks. A stream's debt is bounded by the frames
// that it can have in flight, so it is soon forgiven once the stream keeps to its rate again.
int64_t Scheduler::admit(int lane_index, double handed_in_ms, double now_ms) {
  ScheduledLane& lane = lanes_[lane_index];
  ScheduledStream& stream = streams_[lane.stream];
  const Pace& pace = stream.pace;

  ScheduledFrame frame{.number = stream.admitted++};
  if (pace.has_rate()) {
    const double most_early_ms = (pace.burst - 0.5) * pace.period_ms;
    const double latest_ms = now_ms + most_early_ms + stream.capacity * pace.period_ms;
    const double due_ms = std::max(handed_in_ms, std::min(stream.next_frame_ms, latest_ms));
    frame.release_ms = std::max(handed_in_ms, due_ms - most_early_ms);
    stream.next_frame_ms = due_ms + kClaimedPeriods * pace.period_ms;
  }
  lane.latest_deadline_ms = frame.release_ms + pace.allowed_ms;

  const int64_t number = lane.dispatcher.admit();
  lane.frames[number % isize(lane.frames)] = frame;
  return number;
}

bool Scheduler::finish(int lane_index, Job job) {
  ScheduledLane& lane = lanes_[lane_index];
  busy_ &= ~lane.units[lane.processors[job.task]];
  for (const Arc& arc : lane.tasks.successors(job.task)) {
    lane.dispatcher.arrive({job.frame, arc.node});
  }
  return lane.dispatcher.finish(job);
}

std::pair<Scheduler::Standing, double> Scheduler::standing_of(double release_ms, double allowed_ms,
                                                              double now_ms) {
  if (now_ms < release_ms) return {Standing::kHasNoClaim, 0};
  for (const double deadline_ms : {release_ms + allowed_ms, release_ms + 2 * allowed_ms}) {
    if (now_ms <= deadline_ms) return {Standing::kHasClaim, deadline_ms};
  }
  return {Standing::kIsFarBehind, 0};
}

void Scheduler::list_ready_jobs(double now_ms) {
  ready_.clear();
  for (int index = 0; const ScheduledLane& lane : lanes_) {
    const int lane_index = index++;
    const ScheduledStream& stream = streams_[lane.stream];
    if (stream.is_stopped) continue;

    for (const int processor : lane.dispatcher.processors_with_ready_jobs()) {
      const Job job = lane.dispatcher.first_ready(processor);
      const ScheduledFrame& frame = lane.frames[job.frame % isize(lane.frames)];
      const auto [standing, deadline_ms] =
          standing_of(frame.release_ms, stream.pace.allowed_ms, now_ms);
      const int64_t turn = standing == Standing::kHasClaim ? 0 : stream.latest_turn;
      ready_.push_back({standing, deadline_ms, turn, lane.stream, frame.number, job.task,
                        lane_index, processor});
    }
  }
  std::ranges::sort(ready_, std::less<>());
}

}  // namespace parapipe
