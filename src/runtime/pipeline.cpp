// One mutex guards all bookkeeping. The worker that ends a task takes it, tells the lane's
// Dispatcher, and posts the jobs that can now start, its own among them. There is no scheduler
// thread, so starting a task costs at most one wake-up. Pieces run outside the lock.
#include "runtime/pipeline.h"

#include <sched.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <utility>

#include "base/text.h"
#include "formats/parts.h"
#include "platform/cpus.h"
#include "runtime/context.h"
#include "runtime/lane_values.h"
#include "schedule/dispatcher.h"

namespace parapipe {
namespace {

/// How many finished frames may wait for an earlier one, for each frame in flight. A lane stalls
/// only beside one that is this many times slower.
constexpr int kReorderDepth = 128;
constexpr const char* kCancelled = "the runner was closed before the frame finished";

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

std::vector<Program> compile_lanes(Compiler& compiler, const PlanScope& scope, const Plan& plan) {
  std::vector<Program> programs;
  programs.reserve(plan.lanes.size());
  for (const Lane& lane : plan.lanes) programs.push_back(compiler.compile(lane, scope.processors));
  return programs;
}

}  // namespace

struct Pipeline::Flight {
  Frame inputs;
  Frame into;
  Outcome outcome;
  bool finished = false;
  bool available = false;
};

class Pipeline::Impl {
 public:
  Impl(const Model& model, std::vector<Program> programs, PlanScope given_scope, Plan given_plan)
      : scope(std::move(given_scope)),
        plan(std::move(given_plan)),
        inputs(model.inputs),
        outputs(model.outputs),
        units_(scope.unit_count()) {
    for (int i = 0; i < isize(plan.lanes); ++i) add_lane(plan.lanes[i], std::move(programs[i]));
  }

  /// Blocks until there is room if `most_waiting` is kNone, and otherwise drops a waiting frame.
  Ticket submit(Frame frame, Frame into, int most_waiting) {
    check_frame(frame, inputs);
    for (const auto& [name, tensor] : into) {
      if (!contains(outputs, name))
        refuse("the model has no output '{}'{}", name, suggestion(name, outputs));
    }
    Ticket flight = std::make_shared<Flight>(Flight{std::move(frame), std::move(into)});
    std::unique_lock lock(mutex);
    changed.wait(lock, [&] { return most_waiting != kNone || has_room(); });
    if (closed_) refuse("the runner is closed");
    if (most_waiting != kNone && isize(waiting_) >= most_waiting) drop_oldest();
    flight->outcome.frame = submitted_++;
    waiting_.push_back(flight);
    undelivered_.push_back(flight);
    admit();
    return flight;
  }

  /// Call it with the lock held. It is true once closed, so that nobody waits for ever.
  bool has_room() const {
    return closed_ ||
           (isize(waiting_) < capacity && isize(undelivered_) < kReorderDepth * capacity);
  }

  void close() {
    const std::scoped_lock one_closer(closing_);
    std::unique_lock lock(mutex);
    if (std::exchange(closed_, true)) return;
    for (const Ticket& flight : undelivered_) {
      if (!flight->finished && flight->outcome.error.empty()) flight->outcome.error = kCancelled;
    }
    for (const Ticket& flight : waiting_) flight->finished = true;
    waiting_.clear();
    deliver(now_ms());
    for (LaneState& lane : lanes_) lane.values.cancel();
    changed.notify_all();
    end_remaining_tasks(lock);
    lock.unlock();
    changed.notify_all();

    // The worker that ended the last frame may still be on its way out of run_task().
    while (tasks_with_workers_ > 0) std::this_thread::yield();
    units_.clear();
    lanes_.clear();
    memory_.trim();
  }

  const PlanScope scope;
  const Plan plan;
  const std::vector<Port> inputs;
  const std::vector<std::string> outputs;
  int capacity = 0;
  std::mutex mutex;
  std::condition_variable changed;

 private:
  struct LaneState {
    int index;
    const Lane& plan;
    std::vector<std::string> operator_names;
    Dag inputs;
    Dispatcher dispatcher;
    LaneValues values;
    std::vector<Ticket> flights;  // by slot
    std::vector<int> leading_units;

    int slot(int64_t frame) const { return static_cast<int>(frame % plan.frames_in_flight); }
  };

  /// This plan's use of a unit that leads tasks. A team's other units are served by team threads.
  /// The dispatcher gives a unit one task at a time, so the task can be held here.
  struct LeadingUnit final : Worker::Job {
    void run() override { pipeline->run_task(*this); }

    Impl* pipeline = nullptr;
    LaneState* lane = nullptr;
    std::shared_ptr<Worker> worker;
    bool expects_a_task = false;

    Flight* flight = nullptr;
    parapipe::Job job{};
    double ready_ms = 0;

    /// The tasks of a frame that has failed still pass through the dispatcher, but do not compute.
    bool skips = false;
  };

  void add_lane(const Lane& lane, Program program) {
    PlanScope with_splits = with_parts(scope, lane.splits);
    Dag tasks = task_graph(lane.tasks, with_splits.dag);
    ensure(reads_only_what_is_awaited(program, tasks),
           "pieces depend on each other as their tasks do");

    Dispatcher dispatcher(lane, tasks, scope);
    lanes_.push_back({isize(lanes_),
                      lane,
                      std::move(with_splits.operator_names),
                      std::move(tasks),
                      std::move(dispatcher),
                      {std::move(program), isize(lane.tasks), lane.frames_in_flight, memory_},
                      std::vector<Ticket>(lane.frames_in_flight)});
    capacity += lane.frames_in_flight;

    for (const int processor : processors_of(lane.tasks)) {
      const int index = scope.units[processor].front();
      LeadingUnit& unit = units_[index];
      if (unit.worker) continue;

      unit.pipeline = this;
      unit.lane = &lanes_.back();
      unit.worker = Context::instance().worker(scope.unit_names[index],
                                               leading_cpu(scope.processors[processor]));
      lanes_.back().leading_units.push_back(index);
    }
  }

  /// Runs on the unit's worker. Once the dispatcher has been told, `unit` may hold the next task.
  void run_task(const LeadingUnit& unit) {
    LaneState& lane = *unit.lane;
    Outcome& outcome = unit.flight->outcome;
    const Job job = unit.job;

    TaskRun run{outcome.frame, lane.index, job.task, ::sched_getcpu(), unit.ready_ms, now_ms(), 0};
    std::string error;
    try {
      if (!unit.skips) lane.values.run(lane.slot(job.frame), job.task);
    } catch (const std::exception& cause) {
      error = failure(lane, job.task, cause.what());
    }
    run.end_ms = now_ms();

    std::unique_lock lock = lock_without_sleeping(mutex);
    if (!unit.skips) outcome.runs.push_back(run);
    if (outcome.error.empty()) outcome.error = std::move(error);
    const bool must_notify = end_task(lane, job, run.end_ms) || closed_;
    lock.unlock();

    if (must_notify) changed.notify_all();
    --tasks_with_workers_;  // after this, close() may destroy everything
  }

  std::string failure(const LaneState& lane, int index, const char* cause) const {
    const Task& task = lane.plan.tasks[index];
    std::vector<std::string> names;
    names.reserve(task.operators.size());
    for (const int op : task.operators) names.push_back(lane.operator_names[op]);
    return fmt::format("task {} of lane {}, on {}, failed: {} (its operators are {})", index,
                       lane.index, scope.processors[task.processor].name, cause,
                       quoted_list(names));
  }

  // The remaining methods are called with the lock held.

  /// Starts the tasks that waited for this one. Returns whether it was its frame's last.
  bool end_task(LaneState& lane, Job job, double at_ms) {
    for (const Arc& arc : lane.inputs.successors(job.task)) {
      lane.dispatcher.arrive({job.frame, arc.node});
    }
    const bool frame_left = lane.dispatcher.finish(job);
    if (frame_left) {
      retire(lane, lane.slot(job.frame), at_ms);
      admit();
    }
    dispatch(lane, at_ms);
    return frame_left;
  }

  /// Waits for the tasks that are running, and ends all others on the closing thread. Those cannot
  /// be left to the workers, which may be busy with another plan's task for any length of time.
  void end_remaining_tasks(std::unique_lock<std::mutex>& lock) {
    for (LeadingUnit& unit : units_) {
      if (!unit.worker || !unit.worker->withdraw(unit)) continue;
      --tasks_with_workers_;
      left_to_closer_.push_back(&unit);
    }

    while (true) {
      changed.wait(lock, [&] { return undelivered_.empty() || !left_to_closer_.empty(); });
      if (left_to_closer_.empty()) return;

      const LeadingUnit& unit = *left_to_closer_.back();
      left_to_closer_.pop_back();
      end_task(*unit.lane, unit.job, now_ms());
    }
  }

  void drop_oldest() {
    Flight& flight = *waiting_.front();
    flight.outcome.error = "it was dropped for a newer frame";
    flight.outcome.is_dropped = flight.finished = true;
    flight.inputs.clear();
    waiting_.pop_front();
  }

  /// Gives waiting frames to the first lanes that have room.
  void admit() {
    for (LaneState& lane : lanes_) {
      while (!waiting_.empty() && lane.dispatcher.has_room()) {
        const int slot = lane.slot(lane.dispatcher.admit());
        Flight& flight = *(lane.flights[slot] = std::move(waiting_.front()));
        waiting_.pop_front();
        flight.outcome.lane = lane.index;
        flight.outcome.admitted_ms = now_ms();
        flight.outcome.runs.reserve(lane.plan.tasks.size());
        lane.values.load(slot, flight.inputs, flight.into);
        dispatch(lane, flight.outcome.admitted_ms);
      }
    }
  }

  /// Posts every task that can start now, and tells the lane's workers whether to spin.
  void dispatch(LaneState& lane, double at_ms) {
    lane.dispatcher.dispatch([&](Job job) {
      LeadingUnit& unit = units_[scope.units[lane.plan.tasks[job.task].processor].front()];
      unit.flight = lane.flights[lane.slot(job.frame)].get();
      unit.job = job;
      unit.ready_ms = at_ms;
      unit.skips = !unit.flight->outcome.error.empty();
      if (closed_) {
        left_to_closer_.push_back(&unit);
      } else {
        ++tasks_with_workers_;
        unit.worker->post(unit);
      }
    });

    // A worker must not spin while a team computes on its core.
    for (const int index : lane.leading_units) {
      LeadingUnit& unit = units_[index];
      const bool expects =
          lane.dispatcher.frames_in_flight() > 0 && !lane.dispatcher.is_busy(index);
      if (std::exchange(unit.expects_a_task, expects) != expects) {
        unit.worker->change_expectations(expects ? 1 : -1);
      }
    }
  }

  /// Takes a finished frame out of its lane.
  void retire(LaneState& lane, int slot, double at_ms) {
    const Ticket flight = std::move(lane.flights[slot]);
    try {
      if (flight->outcome.error.empty())
        flight->outcome.outputs = lane.values.outputs(slot, flight->into);
    } catch (const std::exception& cause) {
      flight->outcome.error = cause.what();
    }
    lane.values.clear(slot);
    flight->finished = true;
    deliver(at_ms);
  }

  /// Makes finished frames available, as far as no earlier frame is still unfinished.
  void deliver(double at_ms) {
    for (; !undelivered_.empty() && undelivered_.front()->finished; undelivered_.pop_front()) {
      last_delivery_ms_ = std::max(last_delivery_ms_, at_ms);
      undelivered_.front()->outcome.delivered_ms = last_delivery_ms_;
      undelivered_.front()->available = true;
    }
  }

  MemoryPool& memory_ = Context::instance().resources().memory;
  std::deque<LaneState> lanes_;
  std::vector<LeadingUnit> units_;  // by unit; those that lead no task have no worker
  std::atomic<int> tasks_with_workers_ = 0;
  std::vector<const LeadingUnit*> left_to_closer_;

  /// The frames that no lane has taken yet, and all those whose outcome is not yet available.
  std::deque<Ticket> waiting_;
  std::deque<Ticket> undelivered_;
  int64_t submitted_ = 0;
  double last_delivery_ms_ = 0;
  bool closed_ = false;
  std::mutex closing_;
};

Pipeline::Pipeline(Compiler& compiler, const PlanScope& scope, const Plan& plan)
    : Pipeline(compiler.model(), compile_lanes(compiler, scope, plan), scope, plan) {}

Pipeline::Pipeline(const Model& model, std::vector<Program> programs, PlanScope scope, Plan plan)
    : impl_(std::make_unique<Impl>(model, std::move(programs), std::move(scope), std::move(plan))) {
}

Pipeline::~Pipeline() { close(); }

const PlanScope& Pipeline::scope() const { return impl_->scope; }

const Plan& Pipeline::plan() const { return impl_->plan; }

int Pipeline::capacity() const { return impl_->capacity; }

const std::vector<Port>& Pipeline::inputs() const { return impl_->inputs; }

const std::vector<std::string>& Pipeline::outputs() const { return impl_->outputs; }

Pipeline::Ticket Pipeline::submit(Frame frame, Frame into) {
  return impl_->submit(std::move(frame), std::move(into), kNone);
}

Pipeline::Ticket Pipeline::submit_live(Frame frame, Frame into, int most_waiting) {
  return impl_->submit(std::move(frame), std::move(into), std::max(1, most_waiting));
}

bool Pipeline::has_room() const { return wait(nullptr, true, 0); }

bool Pipeline::is_available(const Ticket& ticket) const { return wait(ticket, false, 0); }

bool Pipeline::wait(const Ticket& ticket, bool or_room, double timeout_ms) const {
  const auto done = [&] { return (ticket && ticket->available) || (or_room && impl_->has_room()); };
  std::unique_lock lock(impl_->mutex);
  if (timeout_ms <= 0) return done();
  if (timeout_ms < kInfinity) {
    return impl_->changed.wait_for(lock, std::chrono::duration<double, std::milli>(timeout_ms),
                                   done);
  }
  impl_->changed.wait(lock, done);
  return true;
}

Outcome Pipeline::take(const Ticket& ticket) {
  wait(ticket, false);
  ticket->inputs.clear();
  return std::move(ticket->outcome);
}

void Pipeline::close() { impl_->close(); }

}  // namespace parapipe
