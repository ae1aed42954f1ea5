#include "schedule/dispatcher.h"

#include <functional>

namespace parapipe {

Dispatcher::Dispatcher(const Lane& lane, const Dag& inputs, const PlanScope& scope)
    : capacity_(lane.frames_in_flight),
      tasks_(lane.tasks.size()),
      awaited_(capacity_ + 1, isize(lane.tasks)),
      unfinished_(capacity_ + 1),
      queues_(scope.processor_count()) {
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
    tasks_[t].processor = task.processor;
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

  // A task's next turn comes only after it has ended, so it has at most one ready job.
  std::vector<int> task_counts(queues_.size(), 0);
  for (const Task& task : lane.tasks) ++task_counts[task.processor];
  for (int p = 0; p < isize(queues_); ++p) {
    queues_[p].units = scope.unit_sets[p];
    queues_[p].jobs.reserve(task_counts[p]);
  }
  wanted_.reserve(queues_.size());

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
  busy_ &= ~queues_[task.processor].units;
  for (const Job& turn : task.turns) count_down({job.frame + turn.frame, turn.task});

  if (--unfinished_[slot(job.frame)] > 0) return false;
  ++left_;
  return true;
}

Job Dispatcher::take_ready(int processor) {
  const Job job = queues_[processor].take_first();
  if (queues_[processor].jobs.empty()) std::erase(wanted_, processor);
  return job;
}

void Dispatcher::reset(int64_t frame) {
  const auto awaited = awaited_[slot(frame)];
  for (int task = 0; task < isize(tasks_); ++task) awaited[task] = tasks_[task].awaited;
  unfinished_[slot(frame)] = isize(tasks_);
}

void Dispatcher::count_down(Job job) {
  if (--awaited_[slot(job.frame)][job.task] != 0) return;

  const int processor = tasks_[job.task].processor;
  std::vector<Job>& jobs = queues_[processor].jobs;
  if (jobs.empty()) wanted_.push_back(processor);
  jobs.push_back(job);
  std::ranges::push_heap(jobs, std::greater<>());
}

Job Dispatcher::Queue::take_first() {
  std::ranges::pop_heap(jobs, std::greater<>());
  const Job first = jobs.back();
  jobs.pop_back();
  return first;
}

}  // namespace parapipe
