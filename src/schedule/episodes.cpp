// A task is given its units as soon as the tasks before it have ended, and waits there for its
// transfers. That is what the runtime does, where a transfer is part of a task. If the units stayed
// free meanwhile, a less urgent frame would take them at every cut.
#include "schedule/episodes.h"

#include <utility>

namespace parapipe {

Episodes::Episodes(const Workload& streams, const Assignment& lanes, const ForecastRequest& request)
    : specs_(streams),
      slowdown_(request.slowdown),
      streams_(streams.size()),
      driving_until_ms_(request.unit_count, 0) {
  for (int s = 0; s < isize(streams); ++s) {
    SimulatedStream& stream = streams_[s];
    stream.pace = pace_of(streams[s], frames_in_flight(lanes[s]));
    stream.tally.frames.resize(lanes[s].size());
    stream.tally.contention_ms.resize(lanes[s].size());
    if (streams[s].follows != kNone) streams_[streams[s].follows].followers.push_back(s);

    scheduler_.add_stream(stream.pace);
    for (const CostedLane* costs : lanes[s]) {
      const int slots = costs->lane.frames_in_flight;
      lanes_.push_back({costs, s, isize(stream.lanes), std::vector<int>(slots),
                        Grid<double>(slots, isize(costs->tasks))});
      stream.lanes.push_back(scheduler_.add_lane(s, costs->lane, costs->task_graph, *costs->table));
      has_contention_ |= costs->alone.sensitivity > 0;
    }
  }
}

void Episodes::run(const std::vector<double>& phases_ms, double length_ms, int most_frames,
                   std::vector<StreamTaskTime>* timeline) {
  timeline_ = timeline;
  now_ms_ = 0;
  scheduler_.forget_rates();
  std::ranges::fill(driving_until_ms_, 0);
  for (int s = 0; s < isize(streams_); ++s) {
    streams_[s].handed_in = streams_[s].delivered = 0;
    streams_[s].next_frame_ms = specs_[s].follows == kNone ? phases_ms[s] : kInfinity;
  }

  while ((now_ms_ = next_event_ms()) < kInfinity) {
    // Times that differ only by rounding are one moment.
    const double moment_ms = now_ms_ * (1 + 1e-12);
    for (int i = isize(running_) - 1; i >= 0; --i) {
      if (running_[i].end_ms > moment_ms) continue;
      const RunningTask ended = running_[i];
      running_.erase(running_.begin() + i);
      end_task(ended);
    }

    for (int s = 0; s < isize(streams_); ++s) {
      SimulatedStream& stream = streams_[s];
      if (stream.next_frame_ms <= moment_ms) {
        hand_in(s);
        stream.next_frame_ms = phases_ms[s] + stream.handed_in * stream.pace.period_ms;
        if (stream.next_frame_ms >= length_ms) stream.next_frame_ms = kInfinity;
      }
      admit_waiting_frames(s);

      const bool takes_what_is_left =
          !stream.pace.has_rate() && specs_[s].follows == kNone && stream.handed_in > 0;
      while (takes_what_is_left && now_ms_ < length_ms && stream.handed_in < most_frames &&
             scheduler_.lane_for_next_frame(stream.lanes, now_ms_) != kNone) {
        hand_in(s);
        admit_waiting_frames(s);
      }
    }

    scheduler_.dispatch(now_ms_, [this](int lane, Job job) { start_task(lane, job); });
    if (has_contention_) apply_contention();
  }
}

double Episodes::next_event_ms() const {
  double next_ms = kInfinity;
  for (const RunningTask& task : running_) next_ms = std::min(next_ms, task.end_ms);
  for (const SimulatedStream& stream : streams_) next_ms = std::min(next_ms, stream.next_frame_ms);
  return next_ms;
}

void Episodes::hand_in(int stream) {
  streams_[stream].frames.push_back({.handed_in_ms = now_ms_});
  ++streams_[stream].waiting;
  ++streams_[stream].handed_in;
}

void Episodes::admit_waiting_frames(int stream_index) {
  SimulatedStream& stream = streams_[stream_index];
  for (; stream.waiting > 0; --stream.waiting) {
    SimulatedFrame& frame = stream.frames[isize(stream.frames) - stream.waiting];
    const int lane_index = scheduler_.lane_for_next_frame(stream.lanes, frame.handed_in_ms);
    if (lane_index == kNone) return;

    SimulatedLane& lane = lanes_[lane_index];
    const int slot = lane.slot(scheduler_.admit(lane_index, frame.handed_in_ms, now_ms_));
    frame.admitted_ms = now_ms_;
    lane.frames[slot] = stream.handed_in - stream.waiting;
    std::ranges::fill(lane.inputs_ms[slot], now_ms_);
    ++stream.tally.frames[lane.position];
  }
}

// A driver does its work at the start of its task, and interrupts whatever its core is computing.
void Episodes::start_task(int lane_index, Job job) {
  const SimulatedLane& lane = lanes_[lane_index];
  const CostedLane::TaskCosts& costs = lane.costs->tasks[job.task];
  double start_ms = std::max(now_ms_, lane.inputs_ms[lane.slot(job.frame)][job.task]);
  for (const int unit : costs.unit_list) start_ms = std::max(start_ms, driving_until_ms_[unit]);
  double end_ms = start_ms + slowdown_ * costs.duration_ms;

  if (costs.driver_ms > 0) {
    const double driver_ms = slowdown_ * costs.driver_ms;
    for (RunningTask& other : running_) {
      const auto& its_costs = lanes_[other.lane].costs->tasks[other.job.task];
      if (its_costs.units[costs.driver]) other.end_ms += driver_ms;
    }
    double& until_ms = driving_until_ms_[costs.driver];
    until_ms = std::max(now_ms_, until_ms) + driver_ms;
    end_ms = std::max(end_ms, until_ms);
  }
  running_.push_back({lane_index, job, start_ms, end_ms});
}

void Episodes::apply_contention() {
  const auto costs_of = [&](const RunningTask& task) -> const CostedLane::TaskCosts& {
    return lanes_[task.lane].costs->tasks[task.job.task];
  };
  double all_pressure = 0;
  for (const RunningTask& task : running_) all_pressure += costs_of(task).pressure;

  for (RunningTask& task : running_) {
    const CostedLane::TaskCosts& costs = costs_of(task);
    const double factor = contention_factor(costs.sensitivity, all_pressure - costs.pressure);
    const double stretch = factor / std::exchange(task.contention, factor);
    const double remaining_ms = task.end_ms - std::max(now_ms_, task.start_ms);
    task.end_ms += (stretch - 1) * remaining_ms;
    task.contention_ms += (stretch - 1) * remaining_ms;
  }
}

void Episodes::end_task(const RunningTask& task) {
  SimulatedLane& lane = lanes_[task.lane];
  SimulatedStream& stream = streams_[lane.stream];
  const CostedLane& costs = *lane.costs;
  const int slot = lane.slot(task.job.frame);
  ++finished_jobs_;

  stream.tally.contention_ms[lane.position] += task.contention_ms;
  if (timeline_ != nullptr) {
    timeline_->push_back(
        {lane.stream, lane.position, {lane.frames[slot], task.job.task, task.start_ms, now_ms_}});
  }

  const int from = costs.lane.tasks[task.job.task].processor;
  for (const Arc& arc : costs.task_graph.successors(task.job.task)) {
    const double ms = transfer_ms(*costs.table, from, costs.lane.tasks[arc.node].processor, arc);
    double& inputs_ms = lane.inputs_ms[slot][arc.node];
    inputs_ms = std::max(inputs_ms, now_ms_ + slowdown_ * ms);
  }
  if (!scheduler_.finish(task.lane, task.job)) return;

  SimulatedFrame& frame = stream.frames[lane.frames[slot] - stream.delivered];
  frame.is_finished = true;
  stream.tally.in_lanes_ms += now_ms_ - frame.admitted_ms;
  deliver(lane.stream);
}

void Episodes::deliver(int stream_index) {
  SimulatedStream& stream = streams_[stream_index];
  for (; !stream.frames.empty() && stream.frames.front().is_finished; stream.frames.pop_front()) {
    stream.tally.latencies_ms.push_back(now_ms_ - stream.frames.front().handed_in_ms);
    for (const int follower : stream.followers) {
      const int frames = frames_for_result(specs_[follower], stream.delivered);
      for (int i = 0; i < frames; ++i) hand_in(follower);
    }
    ++stream.delivered;
  }
}

}  // namespace parapipe
