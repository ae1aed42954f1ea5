#include "schedule/dispatcher.h"

namespace parapipe {

Dispatcher::Dispatcher(const Lane& lane, const Dag& inputs, const PlanScope& scope)
    : capacity_(lane.frames_in_flight),
      tasks_(lane.tasks.size()),
      awaited_(capacity_ + 1, isize(lane.tasks)),
      unfinished_(capacity_ + 1) {
  const auto give_turn = [&](int from, Job to) {
    tasks_[from].turns.push_back(to);
    ++tasks_[to.task].awaited;
  };

  // Within a stage, the tasks that use a unit form a ring. Each gives the turn to the next, and the
  // last gives it to the first task of the following frame. By unit, these are the first and the
  // latest task of the ring so far.
  std::vector<int> first(scope.unit_count(), kNone);
  std::vector<int> latest(scope.unit_count(), kNone);
  for (int t = 0; t < isize(tasks_); ++t) {
    const Task& task = lane.tasks[t];
    tasks_[t].units = scope.unit_sets[task.processor];
    tasks_[t].awaited += isize(inputs.predecessors(t));
    for (const int unit : scope.units[task.processor]) {
      if (first[unit] == kNone) {
        first[unit] = t;
      } else {
        give_turn(latest[unit], {0, t});
      }
      latest[unit] = t;
    }

    const bool ends_stage = t + 1 == isize(tasks_) || lane.tasks[t + 1].stage != task.stage;
    if (!ends_stage) continue;
    for (int unit = 0; unit < scope.unit_count(); ++unit) {
      if (first[unit] != kNone) give_turn(latest[unit], {1, first[unit]});
      first[unit] = kNone;
    }
  }
  ready_.reserve(tasks_.size());

  // No frame comes before the first to give it its turns, so give them now.
  reset(0);
  for (const TaskRules& task : tasks_) {
    for (const Job& turn : task.turns) {
      if (turn.frame == 1) count_down({0, turn.task});
    }
  }
}

int64_t Dispatcher::admit() {
  ensure(has_room(), "a frame is admitted only when the lane has room");
  const int64_t frame = admitted_++;
  reset(frame + 1);
  for (int task = 0; task < isize(tasks_); ++task) count_down({frame, task});
  return frame;
}

bool Dispatcher::finish(Job job) {
  const TaskRules& task = tasks_[job.task];
  busy_ &= ~task.units;
  for (const Job& turn : task.turns) count_down({job.frame + turn.frame, turn.task});

  if (--unfinished_[slot(job.frame)] > 0) return false;
  ++left_;
  return true;
}

void Dispatcher::reset(int64_t frame) {
  const auto awaited = awaited_[slot(frame)];
  for (int task = 0; task < isize(tasks_); ++task) awaited[task] = tasks_[task].awaited;
  unfinished_[slot(frame)] = isize(tasks_);
}

void Dispatcher::count_down(Job job) {
  if (--awaited_[slot(job.frame)][job.task] == 0) {
    ready_.insert(std::ranges::upper_bound(ready_, job), job);
  }
}

}  // namespace parapipe
