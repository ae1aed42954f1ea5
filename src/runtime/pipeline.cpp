// One mutex guards all bookkeeping. The worker that ends a task takes it, tells the lane's
// Dispatcher, and posts the jobs that can now start, its own among them. There is no scheduler
// thread, so a hand-over is at most one wake-up. Pieces run outside the lock.
#include "runtime/pipeline.h"

#include <sched.h>

#include <chrono>
#include <condition_variable>
#include <deque>
#include <future>
#include <mutex>
#include <thread>
#include <utility>

#include "backends/memory_pool.h"
#include "base/text.h"
#include "formats/parts.h"
#include "platform/cpus.h"
#include "runtime/lane_values.h"
#include "runtime/mailbox.h"
#include "schedule/dispatcher.h"

namespace parapipe {
namespace {

/// How many finished frames may wait for an earlier one, for each frame in flight. A lane stalls
/// only beside one that is this many times slower.
constexpr int kReorderDepth = 128;
constexpr const char* kCancelled = "the runner was closed before the frame finished";

/// The lock is held for a microsecond or so, and being woken would take far longer.
std::unique_lock<std::mutex> lock_without_sleeping(std::mutex& mutex) {
  constexpr int kTries = 200;
  for (int i = 0; i < kTries; ++i, relax()) {
    if (mutex.try_lock()) return {mutex, std::adopt_lock};
  }
  return std::unique_lock(mutex);
}

bool reads_only_what_is_awaited(const Wiring& wiring, const Dag& tasks) {
  for (int task = 0; task < tasks.size(); ++task) {
    for (const Source& input : wiring.pieces[task].inputs) {
      if (input.task != kNone && input.task != task && !leads_to(tasks, input.task, task))
        return false;
    }
  }
  return true;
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
  Impl(const Model& model, Engine& engine, PlanScope given_scope, Plan given_plan)
      : scope(std::move(given_scope)),
        plan(std::move(given_plan)),
        inputs(model.inputs),
        outputs(model.outputs),
        workers_(scope.unit_count()) {
    for (const Lane& lane : plan.lanes) {
      PlanScope larger = with_parts(scope, lane.splits);
      Dag tasks = task_graph(lane.tasks, larger.dag);
      Dispatcher dispatcher(lane, tasks, scope);
      PreparedLane prepared = engine.prepare(lane, scope.processors);
      ensure(reads_only_what_is_awaited(prepared.wiring, tasks),
             "pieces depend on each other as their tasks do");
      lanes_.push_back({isize(lanes_),
                        lane,
                        std::move(larger.operator_names),
                        std::move(tasks),
                        std::move(dispatcher),
                        {std::move(prepared), lane.frames_in_flight},
                        std::vector<Ticket>(lane.frames_in_flight)});
      capacity += lane.frames_in_flight;
    }
  }

  void start_workers() {
    for (LaneState& lane : lanes_) {
      for (const int processor : processors_of(lane.plan.tasks)) {
        const int unit = scope.units[processor].front();
        if (contains(lane.units, unit)) continue;
        lane.units.push_back(unit);
        const int cpu = leading_cpu(scope.processors[processor]);
        std::packaged_task<void()> pin([cpu] { pin_this_thread(cpu); });
        std::future<void> pinned = pin.get_future();
        workers_[unit].thread = std::thread([this, &lane, unit, pin = std::move(pin)]() mutable {
          pin();
          work(workers_[unit], lane);
        });
        pinned.get();
      }
    }
  }

  /// `most_waiting` is kNone to block.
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

  /// Under the lock. True once closed, so that nobody waits for ever.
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
    changed.wait(lock, [&] { return undelivered_.empty(); });
    lock.unlock();
    for (Worker& worker : workers_) {
      if (!worker.thread.joinable()) continue;
      worker.flight = nullptr;
      worker.mailbox.post();
      worker.thread.join();
    }
    lanes_.clear();
    memory_pool::trim();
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
    std::vector<int> units;       // those with a worker

    int slot(int64_t frame) const { return static_cast<int>(frame % plan.frames_in_flight); }
  };

  /// Serves the tasks whose first unit is this one. An engine's own threads serve a team's others.
  struct Worker {
    Mailbox mailbox;
    Flight* flight = nullptr;  // null means stop
    Job job{};
    bool skip = false;
    double ready_ms = 0;
    std::thread thread;
  };

  void work(Worker& worker, LaneState& lane) {
    for (worker.mailbox.wait(); worker.flight != nullptr; worker.mailbox.wait()) {
      Outcome& outcome = worker.flight->outcome;
      const Job job = worker.job;
      TaskRun run{outcome.frame,   lane.index, job.task, ::sched_getcpu(),
                  worker.ready_ms, now_ms(),   0};
      std::string error;
      try {
        if (!worker.skip) lane.values.run(lane.slot(job.frame), job.task);
      } catch (const std::exception& cause) {
        error = failure(lane, job.task, cause.what());
      }
      run.end_ms = now_ms();

      std::unique_lock lock = lock_without_sleeping(mutex);
      if (!worker.skip) outcome.runs.push_back(run);
      if (outcome.error.empty()) outcome.error = std::move(error);
      for (const Arc& arc : lane.inputs.successors(job.task)) {
        lane.dispatcher.arrive({job.frame, arc.node});
      }
      const bool frame_left = lane.dispatcher.finish(job);
      if (frame_left) {
        retire(lane, lane.slot(job.frame), run.end_ms);
        admit();
      }
      dispatch(lane, run.end_ms);
      lock.unlock();
      if (frame_left) changed.notify_all();
    }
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

  // The rest run under the lock.

  void drop_oldest() {
    Flight& flight = *waiting_.front();
    flight.outcome.error = "it was dropped for a newer frame";
    flight.outcome.is_dropped = flight.finished = true;
    flight.inputs.clear();
    waiting_.pop_front();
  }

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

  void dispatch(LaneState& lane, double at_ms) {
    lane.dispatcher.dispatch([&](Job job) {
      Worker& worker = workers_[scope.units[lane.plan.tasks[job.task].processor].front()];
      worker.flight = lane.flights[lane.slot(job.frame)].get();
      worker.job = job;
      worker.skip = !worker.flight->outcome.error.empty();
      worker.ready_ms = at_ms;
      worker.mailbox.post();
    });
    for (const int unit : lane.units) {
      workers_[unit].mailbox.expect_more(lane.dispatcher.frames_in_flight() > 0 &&
                                         !lane.dispatcher.is_busy(unit));
    }
  }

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

  void deliver(double at_ms) {
    for (; !undelivered_.empty() && undelivered_.front()->finished; undelivered_.pop_front()) {
      last_delivery_ms_ = std::max(last_delivery_ms_, at_ms);
      undelivered_.front()->outcome.delivered_ms = last_delivery_ms_;
      undelivered_.front()->available = true;
    }
  }

  std::deque<LaneState> lanes_;
  std::vector<Worker> workers_;  // by unit
  std::deque<Ticket> waiting_;
  std::deque<Ticket> undelivered_;
  int64_t submitted_ = 0;
  double last_delivery_ms_ = 0;
  bool closed_ = false;
  std::mutex closing_;
};

Pipeline::Pipeline(const Model& model, Engine& engine, PlanScope scope, Plan plan)
    : impl_(std::make_unique<Impl>(model, engine, std::move(scope), std::move(plan))) {
  try {
    impl_->start_workers();
  } catch (...) {
    impl_->close();
    throw;
  }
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
