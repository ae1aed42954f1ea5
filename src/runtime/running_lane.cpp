#include "runtime/running_lane.h"

#include <sched.h>

#include <utility>

#include "base/text.h"
#include "formats/parts.h"
#include "platform/cpus.h"
#include "runtime/context.h"

namespace parapipe {
namespace {

/// A piece that read from a task that its own task does not wait for would race with it.
bool reads_only_what_is_awaited(const Program& program, const Dag& tasks) {
  for (const Step& step : program.steps) {
    for (const Source& input : step.ports.inputs) {
      const bool is_from_another_task = input.task != kNone && input.task != step.task;
      if (is_from_another_task && !leads_to(tasks, input.task, step.task)) return false;
    }
  }
  return true;
}

}  // namespace

RunningLane::RunningLane(Executor& executor, LaneOwner& owner, const RunnablePlan& plan, int index)
    : executor_(executor),
      owner_(owner),
      scope_(plan.scope),
      lane_(plan.plan.lanes[index]),
      index_(index),
      leader_of_(scope_.processor_count()),
      slots_(lane_.frames_in_flight) {
  PlanScope with_splits = with_parts(scope_, lane_.splits);
  task_graph_ = task_graph(lane_.tasks, with_splits.dag);
  operator_names_ = std::move(with_splits.operator_names);

  for (const int p : processors_of(lane_.tasks)) {
    const std::string& name = scope_.unit_names[scope_.units[p].front()];
    const auto known = std::ranges::find(units_, name, &LeadingUnit::name);
    if (known != units_.end()) {
      leader_of_[p] = &*known;
      continue;
    }

    LeadingUnit& unit = *(leader_of_[p] = &units_.emplace_back());
    unit.lane = this;
    unit.name = name;
    unit.may_spin = !cpus_of(scope_.processors[p]).empty();
    unit.worker = Context::instance().worker(name, leading_cpu(scope_.processors[p]));
  }
}

RunningLane::Compiled RunningLane::prepare(std::shared_ptr<const Programs> programs) const {
  const Program& program = programs->at(index_);
  ensure(reads_only_what_is_awaited(program, task_graph_),
         "pieces depend on each other as their tasks do");
  return {std::move(programs), LaneValues(program, isize(lane_.tasks), lane_.frames_in_flight,
                                          Context::instance().resources().memory)};
}

void RunningLane::add(const FedDefaults& fed, Compiled compiled) {
  compiled_.emplace(fed, std::move(compiled));
}

int RunningLane::join(int stream) {
  number_ = executor_.scheduler.add_lane(stream, lane_, task_graph_, scope_);
  executor_.lanes.push_back(this);
  for (LeadingUnit& unit : units_) unit.number = executor_.scheduler.unit_named(unit.name);
  return number_;
}

void RunningLane::admit(std::shared_ptr<Flight> flight) {
  Outcome& outcome = flight->outcome;
  outcome.lane = index_;
  outcome.admitted_ms = now_ms();
  outcome.runs.reserve(lane_.tasks.size());

  const int slot =
      slot_of(executor_.scheduler.admit(number_, outcome.handed_in_ms, outcome.admitted_ms));
  LaneValues& values = compiled_.at(flight->fed).values;
  values.load(slot, flight->inputs, flight->into);
  slots_[slot] = {std::move(flight), &values};
}

void RunningLane::post(Job job, double ready_ms) {
  const Outcome& outcome = slots_[slot_of(job.frame)].flight->outcome;
  LeadingUnit& unit = *leader_of_[lane_.tasks[job.task].processor];
  unit.job = job;
  unit.ready_ms = std::max(ready_ms, outcome.admitted_ms);
  unit.skips = !outcome.error.empty();

  ++running_tasks_;
  ++owner_.tasks_with_workers;
  unit.worker->post(unit);
}

// A worker must not spin while a team computes on its core.
void RunningLane::update_spinning() {
  const Scheduler& scheduler = executor_.scheduler;
  const bool has_frames = !is_stopped_ && scheduler.frames_in_flight(number_) > 0;
  for (LeadingUnit& unit : units_) {
    const bool expects = has_frames && unit.may_spin && !scheduler.is_busy(unit.number);
    if (std::exchange(unit.expects_a_task, expects) != expects) {
      unit.worker->change_expectations(expects ? 1 : -1);
    }
  }
}

void RunningLane::stop() {
  is_stopped_ = true;
  update_spinning();
  executor_.lanes[number_] = nullptr;

  for (const auto& [fed, compiled] : compiled_) {
    for (const Step& step : compiled.programs->at(index_).steps) step.piece->cancel();
  }
  for (LeadingUnit& unit : units_) {
    if (!unit.worker->withdraw(unit)) continue;
    executor_.scheduler.finish(number_, unit.job);
    --running_tasks_;
    --owner_.tasks_with_workers;
  }
}

/// Runs on the unit's worker. Once the scheduler has been told, `unit` may hold the next task.
void RunningLane::run_task(const LeadingUnit& unit) {
  const Job job = unit.job;
  const int slot = slot_of(job.frame);
  Outcome& outcome = slots_[slot].flight->outcome;

  TaskRun run{outcome.frame, index_, job.task, ::sched_getcpu(), unit.ready_ms, now_ms(), 0};
  std::string error;
  try {
    if (!unit.skips) slots_[slot].values->run(slot, job.task);
  } catch (const std::exception& cause) {
    error = failure(job.task, cause.what());
  }
  run.end_ms = now_ms();

  std::unique_lock lock = lock_without_sleeping(executor_.mutex);
  --running_tasks_;
  if (!unit.skips) outcome.runs.push_back(run);
  if (outcome.error.empty()) outcome.error = std::move(error);
  const bool frame_left = executor_.scheduler.finish(number_, job);
  if (frame_left) retire(slot, run.end_ms);
  executor_.dispatch(run.end_ms);
  const bool must_notify = frame_left || is_stopped_;
  lock.unlock();

  if (must_notify) owner_.changed.notify_all();
  if (frame_left) executor_.frame_has_left.notify_all();
  --owner_.tasks_with_workers;  // after this, the pipeline may destroy everything
}

std::string RunningLane::failure(int index, const char* cause) const {
  const Task& task = lane_.tasks[index];
  std::vector<std::string> names;
  names.reserve(task.operators.size());
  for (const int op : task.operators) names.push_back(operator_names_[op]);
  return fmt::format("task {} of lane {}, on {}, failed: {} (its operators are {})", index, index_,
                     scope_.processors[task.processor].name, cause, quoted_list(names));
}

void RunningLane::retire(int slot, double at_ms) {
  const auto [flight, values] = std::exchange(slots_[slot], {});
  try {
    if (flight->outcome.error.empty())
      flight->outcome.outputs = values->outputs(slot, flight->into);
  } catch (const std::exception& cause) {
    flight->outcome.error = cause.what();
  }
  if (flight->use == OutputUse::kDiscard) flight->outcome.outputs.clear();
  values->clear(slot);

  ++executor_.frames_left;
  owner_.retire(*flight, at_ms);
}

}  // namespace parapipe
