// The executor's one mutex guards all bookkeeping, here and in the lanes.
#include "runtime/pipeline.h"

#include <atomic>
#include <chrono>
#include <deque>
#include <future>
#include <set>
#include <thread>
#include <utility>

#include "base/text.h"
#include "base/warning.h"
#include "runtime/context.h"
#include "runtime/plan_chooser.h"
#include "runtime/running_lane.h"
#include "runtime/stats_keeper.h"

namespace parapipe {
namespace {

/// How many finished frames may wait for an earlier one, for each frame in flight. A lane stalls
/// only beside one that is this many times slower.
constexpr int kReorderDepth = 128;
constexpr const char* kCancelled = "the runner was closed before the frame finished";

int most_frames_in_flight(const PlanSet& set) {
  int most = 0;
  for (const RunnablePlan& plan : set.plans) most = std::max(most, frames_in_flight(plan.plan));
  return most;
}

/// A forked child may call this while its parent is closing, so it does not read the programs.
PlanSet without_programs(const PlanSet& set) {
  PlanSet bare{.for_backlog = set.for_backlog};
  for (const RunnablePlan& plan : set.plans)
    bare.plans.push_back({plan.scope, plan.plan, plan.expected});
  return bare;
}

}  // namespace

/// What a pipeline needs to know of its model.
struct ModelPorts {
  std::vector<Port> inputs;
  std::vector<Port> inputs_with_defaults;
  std::vector<std::string> outputs;
  std::vector<Port> output_ports;
  ModelMetadata metadata;
};

class Pipeline::Impl final : public LaneOwner {
 public:
  /// With no programs, it is closed from the start.
  Impl(ModelPorts given_ports, PlanSet given_set, CompilerSource given_compilers,
       StreamSetting given_setting)
      : ports(std::move(given_ports)),
        setting(std::move(given_setting)),
        capacity(most_frames_in_flight(given_set)),
        executor(setting.executor.get()),
        set(std::move(given_set)),
        compilers(std::move(given_compilers)),
        closed(set.plans.front().programs == nullptr),
        stats(setting.name, set, setting.pace.deadline_ms),
        chooser_(set),
        loaded_(set.plans.size()) {
    // All that can fail comes before any lane is known to the executor.
    std::vector<Lanes> lanes(set.plans.size());
    for (int plan = 0; plan < isize(lanes); ++plan) {
      if (set.plans[plan].programs) lanes[plan] = make_lanes(plan, set.plans[plan].programs);
    }

    if (closed) return;
    const std::scoped_lock lock(executor->mutex);
    stream_ = executor->scheduler.add_stream(setting.pace);
    for (int plan = 0; plan < isize(lanes); ++plan) join(plan, std::move(lanes[plan]));
  }

  Ticket submit(Flight submitted, double handed_in_ms, bool may_wait = true) {
    check_frame(submitted.inputs, ports.inputs, ports.inputs_with_defaults);
    for (const auto& [name, tensor] : submitted.into) {
      if (!contains(ports.outputs, name))
        refuse("the model has no output '{}'{}", name, suggestion(name, ports.outputs));
    }
    submitted.fed = names_fed(submitted.inputs, ports.inputs_with_defaults);
    if (!submitted.fed.empty()) compile_for_defaults_if_new(submitted.fed);

    Ticket flight = std::make_shared<Flight>(std::move(submitted));
    std::unique_lock lock(executor->mutex);
    if (!may_wait && !has_room()) return nullptr;
    changed.wait(lock, [&] { return flight->is_live || has_room(); });
    if (closed) refuse("the runner is closed");
    flight->outcome.frame = submitted_++;
    flight->outcome.handed_in_ms = handed_in_ms;

    const double at_ms = now_ms();
    stats.note_submission(at_ms);
    chooser_.note_arrival(isize(waiting_) + in_lanes_, at_ms);
    if (flight->is_live && waiting_live_ == setting.pace.burst) {
      drop_oldest_live_frame_for(flight);
      changed.notify_all();
    } else {
      waiting_live_ += flight->is_live ? 1 : 0;
      waiting_.push_back(flight);
      undelivered_.push_back(flight);
    }

    // A change of plan may admit frames that were waiting, and so make room for other callers.
    if (admit() > 1) changed.notify_all();
    executor->dispatch(at_ms);
    begin_loading_a_spare_if_wanted();
    return flight;
  }

  /// Call it with the lock held. It is true once closed, so that nobody waits for ever.
  bool has_room() const {
    const int room = std::max(capacity, setting.pace.burst);
    return closed ||
           (isize(waiting_) - waiting_live_ < room && isize(undelivered_) < kReorderDepth * room);
  }

  void close() {
    const std::scoped_lock one_at_a_time(compiling_);
    std::unique_lock lock(executor->mutex);
    if (closed.exchange(true)) return;
    for (const Ticket& flight : undelivered_) {
      if (!flight->finished && flight->outcome.error.empty()) flight->outcome.error = kCancelled;
    }
    waiting_.clear();
    waiting_live_ = 0;
    changed.notify_all();

    executor->scheduler.stop(stream_);
    for (const LoadedPlan& plan : loaded_) {
      for (const auto& lane : plan.lanes) lane->stop();
    }
    executor->dispatch(now_ms());
    changed.wait(lock, [&] { return !has_a_running_task(); });

    for (const Ticket& flight : undelivered_) flight->finished = true;
    deliver(now_ms());
    lock.unlock();
    changed.notify_all();

    // The worker that ended the last task may still be on its way out of the lane.
    while (tasks_with_workers > 0) std::this_thread::yield();
    if (loading_.valid()) loading_.wait();
    loaded_.clear();
    for (RunnablePlan& plan : set.plans) plan.programs = nullptr;
    compilers = nullptr;
    Context::instance().resources().memory.trim();
  }

  const ModelPorts ports;
  const StreamSetting setting;
  const int capacity;
  const std::shared_ptr<Executor> executor;

  /// These two change only once `closed` is set, so a forked child can read them without the lock.
  PlanSet set;
  CompilerSource compilers;
  std::atomic<bool> closed;

  StatsKeeper stats;

 private:
  using Lanes = std::vector<std::unique_ptr<RunningLane>>;

  /// It is empty for a spare plan that has not been needed.
  struct LoadedPlan {
    Lanes lanes;
    /// The scheduler's numbers for them.
    std::vector<int> numbers;
  };

  Lanes make_lanes(int plan, const std::shared_ptr<const Programs>& programs) {
    Lanes lanes;
    for (int index = 0; index < isize(*programs); ++index) {
      RunningLane& lane = *lanes.emplace_back(
          std::make_unique<RunningLane>(*executor, *this, set.plans[plan], index));
      lane.add({}, lane.prepare(programs));
    }
    return lanes;
  }

  /// Other frames go on running while it compiles. Spare plans are left out.
  void compile_for_defaults_if_new(const FedDefaults& fed) {
    const std::scoped_lock one_at_a_time(compiling_);
    if (closed || compiled_for_.contains(fed)) return;

    const Compiler compiler = compilers();
    for (int plan = 0; plan < isize(set.plans); ++plan) {
      const RunnablePlan& given = set.plans[plan];
      if (!given.programs) continue;
      const auto programs = std::make_shared<const Programs>(
          compile_for_fed_defaults(compiler, given.scope, given.plan, fed));
      for (const auto& lane : loaded_[plan].lanes) {
        RunningLane::Compiled compiled = lane->prepare(programs);
        const std::scoped_lock lock(executor->mutex);
        lane->add(fed, std::move(compiled));
      }
    }
    compiled_for_.insert(fed);
  }

  /// Runs on a thread of its own, for which close() waits.
  void load_spare(int plan) {
    const RunnablePlan& spare = set.plans[plan];
    Lanes lanes;
    try {
      // The program cannot know of this thread, so a fork waits until the engines' locks are free.
      // A device may need the thread that forks, and no child can use it in any case.
      ForkSafeMutex delays_forks;
      std::unique_lock no_fork(delays_forks, std::defer_lock);
      if (std::ranges::none_of(spare.scope.processors, is_accelerator)) no_fork.lock();

      Compiler compiler = compilers();
      if (closed) return;
      compiler.expect_many_plans();
      lanes = make_lanes(
          plan, std::make_shared<const Programs>(compile_plan(compiler, spare.scope, spare.plan)));
    } catch (const std::exception& error) {
      warn_once("spare plan", fmt::format("a processor is slow, but '{}' cannot take over: {}",
                                          describe(spare.plan, spare.scope), error.what()));
    }

    const std::scoped_lock lock(executor->mutex);
    if (closed) return;
    chooser_.note_loading_ended(plan, !lanes.empty());
    join(plan, std::move(lanes));
  }

  // The remaining methods are called with the lock held.

  void join(int plan, Lanes lanes) {
    for (const auto& lane : lanes) loaded_[plan].numbers.push_back(lane->join(stream_));
    loaded_[plan].lanes = std::move(lanes);
  }

  /// The caller's thread starts it, because one that a worker started would be pinned to its core.
  void begin_loading_a_spare_if_wanted() {
    const int plan = chooser_.plan_to_load();
    if (plan == kNone) return;
    if (loading_.valid() &&
        loading_.wait_for(std::chrono::seconds(0)) != std::future_status::ready) {
      return;
    }
    loading_ = std::async(std::launch::async, [this, plan] { load_spare(plan); });
  }

  bool has_a_running_task() const {
    return std::ranges::any_of(loaded_, [](const LoadedPlan& plan) {
      return std::ranges::any_of(plan.lanes, [](auto& lane) { return lane->has_a_running_task(); });
    });
  }

  /// Each live frame that waits moves up one place, and the new one takes the last of their places.
  /// At the end of the queue it might never get a lane, if other callers kept that full.
  void drop_oldest_live_frame_for(const Ticket& newest) {
    // The frames that wait are the last of those that are undelivered.
    Ticket displaced = newest;
    for (int from_end = 1; from_end <= isize(waiting_); ++from_end) {
      Ticket& place = *(waiting_.end() - from_end);
      if (!place->is_live) continue;
      std::swap(place, displaced);
      *(undelivered_.end() - from_end) = place;
    }

    displaced->inputs.clear();
    displaced->outcome.error = "it was dropped for a newer frame";
    displaced->outcome.delivered_ms = now_ms();
    displaced->outcome.is_dropped = displaced->finished = displaced->available = true;
    stats.note_drop();
  }

  /// Gives waiting frames to the lanes that have room, and returns how many.
  int admit() {
    int admitted = 0;
    for (; !waiting_.empty(); waiting_.pop_front(), ++admitted) {
      Flight& flight = *waiting_.front();
      const bool can_run = loaded_[chooser_.current()].lanes.front()->can_run(flight.fed);
      const int plan = can_run ? chooser_.current() : 0;
      const int lane = executor->scheduler.lane_for_next_frame(loaded_[plan].numbers,
                                                               flight.outcome.handed_in_ms);
      if (lane == kNone) break;

      waiting_live_ -= flight.is_live ? 1 : 0;
      ++in_lanes_;
      flight.outcome.plan = plan;
      stats.note_admission(plan);
      executor->lanes[lane]->admit(waiting_.front());
    }
    return admitted;
  }

  void retire(Flight& flight, double at_ms) override {
    --in_lanes_;
    flight.finished = true;
    if (flight.outcome.error.empty()) chooser_.note_frame(flight.outcome, at_ms);
    deliver(at_ms);
    admit();
  }

  /// Makes finished frames available, as far as no earlier frame is still unfinished.
  void deliver(double at_ms) {
    for (; !undelivered_.empty() && undelivered_.front()->finished; undelivered_.pop_front()) {
      Flight& flight = *undelivered_.front();
      flight.outcome.delivered_ms = last_delivery_ms_ = std::max(last_delivery_ms_, at_ms);
      stats.note_delivery(flight.outcome);
      flight.available = true;
    }
  }

  PlanChooser chooser_;
  int stream_ = kNone;  // the scheduler's number
  std::vector<LoadedPlan> loaded_;
  std::future<void> loading_;

  /// The frames that no lane has taken yet, and all those whose outcome is not yet available.
  std::deque<Ticket> waiting_;
  std::deque<Ticket> undelivered_;
  /// How many of those that wait are live.
  int waiting_live_ = 0;
  int in_lanes_ = 0;
  int64_t submitted_ = 0;
  double last_delivery_ms_ = 0;

  /// Compiling for defaults, or closing, takes this mutex and then the executor's.
  std::mutex compiling_;
  std::set<FedDefaults> compiled_for_;
};

Pipeline::Pipeline(Compiler& compiler, const PlanScope& scope, const Plan& plan)
    : Pipeline(
          compiler.model(), compile_plan(compiler, scope, plan), scope, plan,
          compiler.model().inputs_with_defaults.empty() ? nullptr : source_in_memory(compiler)) {}

Pipeline::Pipeline(const Model& model, Programs programs, PlanScope scope, Plan plan,
                   CompilerSource compilers)
    : Pipeline(model,
               PlanSet{{{std::move(scope),
                         std::move(plan),
                         {},
                         std::make_shared<Programs>(std::move(programs))}}},
               std::move(compilers), {}) {}

Pipeline::Pipeline(const Model& model, PlanSet plans, CompilerSource compilers,
                   StreamSetting setting)
    : Pipeline(
          std::make_unique<Impl>(ModelPorts{model.inputs, model.inputs_with_defaults, model.outputs,
                                            output_ports_of(model), metadata_of(model)},
                                 std::move(plans), std::move(compilers), std::move(setting))) {}

Pipeline::Pipeline(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}

Pipeline::~Pipeline() { close(); }

const PlanScope& Pipeline::scope() const { return impl_->set.plans.front().scope; }

const Plan& Pipeline::plan() const { return impl_->set.plans.front().plan; }

const Programs& Pipeline::programs() const { return *impl_->set.plans.front().programs; }

int Pipeline::capacity() const { return impl_->capacity; }

const std::vector<Port>& Pipeline::inputs() const { return impl_->ports.inputs; }

const std::vector<std::string>& Pipeline::outputs() const { return impl_->ports.outputs; }

const std::vector<Port>& Pipeline::output_ports() const { return impl_->ports.output_ports; }

const ModelMetadata& Pipeline::metadata() const { return impl_->ports.metadata; }

const StreamSetting& Pipeline::setting() const { return impl_->setting; }

Pipeline::Ticket Pipeline::submit(Frame frame, Frame into, OutputUse use,
                                  std::optional<double> handed_in_ms) {
  return impl_->submit({std::move(frame), std::move(into), use}, handed_in_ms.value_or(now_ms()));
}

Pipeline::Ticket Pipeline::submit_if_room(const Frame& frame, const Frame& into,
                                          double handed_in_ms) {
  return impl_->submit({frame, into}, handed_in_ms, /*may_wait=*/false);
}

Pipeline::Ticket Pipeline::submit_live(Frame frame, Frame into,
                                       std::optional<double> handed_in_ms) {
  return impl_->submit({.inputs = std::move(frame), .into = std::move(into), .is_live = true},
                       handed_in_ms.value_or(now_ms()));
}

bool Pipeline::has_room() const { return wait(nullptr, true, 0); }

bool Pipeline::is_available(const Ticket& ticket) const { return wait(ticket, false, 0); }

const Outcome* Pipeline::peek(const Ticket& ticket) const {
  return is_available(ticket) ? &ticket->outcome : nullptr;
}

bool Pipeline::wait(const Ticket& ticket, bool or_room, double timeout_ms) const {
  const auto done = [&] { return (ticket && ticket->available) || (or_room && impl_->has_room()); };
  std::unique_lock lock(impl_->executor->mutex);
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

Stats Pipeline::stats() const {
  std::unique_lock lock(impl_->executor->mutex);
  StatsKeeper::Snapshot snapshot = impl_->stats.snapshot(now_ms());
  lock.unlock();
  return std::move(snapshot).with_percentiles();
}

void Pipeline::count_drop(bool was_submitted) {
  const std::scoped_lock lock(impl_->executor->mutex);
  if (!was_submitted) impl_->stats.note_submission(now_ms());
  impl_->stats.note_drop();
}

void Pipeline::close() { impl_->close(); }

bool Pipeline::is_closed() const { return impl_->closed; }

std::unique_ptr<Pipeline> Pipeline::copy_for_child() const {
  if (is_closed()) return closed_copy();

  PlanSet set = impl_->set;
  for (RunnablePlan& plan : set.plans) {
    if (!plan.programs) continue;
    plan.programs = programs_for_child(plan.programs, plan.scope, plan.plan, impl_->compilers);
  }
  return std::unique_ptr<Pipeline>(new Pipeline(
      std::make_unique<Impl>(impl_->ports, std::move(set), impl_->compilers, impl_->setting)));
}

std::unique_ptr<Pipeline> Pipeline::closed_copy() const {
  return std::unique_ptr<Pipeline>(new Pipeline(
      std::make_unique<Impl>(impl_->ports, without_programs(impl_->set), nullptr, impl_->setting)));
}

}  // namespace parapipe
