#include <parapipe/runner.h>

#include <cmath>

#include "api/runner_parts.h"
#include "base/text.h"
#include "runtime/context.h"
#include "runtime/default_plan.h"
#include "runtime/live_stream.h"
#include "runtime/plan_folder.h"

namespace parapipe {
namespace {

Result::Status status_of(const Outcome& outcome) {
  if (outcome.is_dropped) return Result::Status::kDropped;
  return outcome.error.empty() ? Result::Status::kDone : Result::Status::kFailed;
}

std::unique_ptr<Pipeline> load_pipeline(const Path& model, const Path& plan,
                                        const Platform& platform) {
  if (plan.empty()) return start_without_plan(model, platform);

  std::error_code absent;
  if (plan == "uncut" && !exists(plan, absent)) return start_uncut(model, platform);
  if (is_directory(plan, absent)) return start_folder(model, plan, platform);

  const BoundPlan bound = bind_plan(model, plan, platform);
  warn_of_other_clocks(bound);
  return start(bound, platform);
}

constexpr Timeout kForEver(kInfinity);

Patience patience_for(Timeout timeout, const std::function<void()>& check) {
  if (std::isnan(timeout.count())) refuse("the timeout is not a number");
  return Patience(check, timeout.count());
}

/// Submits a frame, and waits until its outcome is there.
Pipeline::Ticket submit_and_wait(Pipeline& pipeline, Frame frame, Frame into,
                                 const Patience& patience) {
  if (patience.is_endless()) return pipeline.submit(std::move(frame), std::move(into));

  const double handed_in_ms = now_ms();
  Pipeline::Ticket ticket;
  while (!(ticket = pipeline.submit_if_room(frame, into, handed_in_ms))) {
    if (!pipeline.wait(nullptr, /*or_room=*/true, patience.next_spell_ms())) patience.check();
  }
  while (!pipeline.wait(ticket, /*or_room=*/false, patience.next_spell_ms())) patience.check();
  return ticket;
}

}  // namespace

// The other methods of Tensor are in src/base, which lies below the memory pool.
Tensor Tensor::clone() const { return Context::instance().resources().memory.copy(*this); }

struct Runner::OrderedOutputs::Impl {
  Impl(Pipeline& pipeline, FrameSource source, std::function<void()> poll)
      : stream(std::make_unique<LiveStream>(pipeline, std::move(source), std::move(poll))) {}
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;

  ~Impl() {
    if (generation != fork_generation()) std::ignore = stream.release();
  }

  const int generation = fork_generation();
  std::unique_ptr<LiveStream> stream;
};

Runner::Runner(const Path& model) : Runner(model, Path()) {}

Runner::Runner(const Path& model, const Path& plan, const RunnerOptions& options)
    : Runner(model, plan, options, {}) {}

Runner::Runner(const Path& model, const Path& plan, const RunnerOptions& options,
               const Devices& devices)
    : Runner(model, plan, options, devices, {}) {}

Runner::Runner(const Path& model, const Path& plan, const RunnerOptions& options,
               const Devices& devices, const std::vector<int>& cores) {
  const Platform platform{
      .soc = options.soc, .ort_library = options.ort_library, .devices = devices, .cores = cores};
  impl_ = std::make_unique<Impl>(load_pipeline(model, plan, platform), options.when_full);
}

Runner::Runner(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Runner::Runner(Runner&&) noexcept = default;
Runner& Runner::operator=(Runner&&) noexcept = default;
Runner::~Runner() = default;

std::vector<TensorInfo> Runner::inputs() const { return tensor_infos(impl_->described().inputs()); }

std::vector<TensorInfo> Runner::outputs() const {
  return tensor_infos(impl_->described().output_ports());
}

ModelMetadata Runner::metadata() const { return impl_->described().metadata(); }

int Runner::capacity() const { return impl_->described().capacity(); }

std::vector<std::string> Runner::input_names() const {
  return names_of(impl_->described().inputs());
}

std::vector<std::string> Runner::output_names() const { return impl_->described().outputs(); }

Shape Runner::input_shape(const std::string& name) const {
  const std::vector<std::string> names = input_names();
  const int index = index_of(names, name);
  if (index == kNone) refuse("the model has no input '{}'{}", name, suggestion(name, names));
  return impl_->described().inputs()[index].sizes();
}

Frame Runner::run(Frame frame, Frame into) {
  return run_for(kForEver, std::move(frame), std::move(into));
}

Frame Runner::run_for(Timeout timeout, Frame frame, Frame into) {
  Pipeline& pipeline = *impl_->here().pipeline;
  const Pipeline::Ticket ticket = submit_and_wait(pipeline, std::move(frame), std::move(into),
                                                  patience_for(timeout, impl_->wait_check));
  return outputs_or_throw(pipeline.take(ticket));
}

Runner::OrderedOutputs Runner::map(std::function<std::optional<Frame>()> source) {
  const auto check = [&wait_check = impl_->wait_check] {
    if (wait_check) wait_check();
  };
  return OrderedOutputs(
      std::make_unique<OrderedOutputs::Impl>(*impl_->here().pipeline, std::move(source), check));
}

void Runner::submit(Frame frame, uint64_t tag, Frame into) {
  submit_for(kForEver, std::move(frame), tag, std::move(into));
}

void Runner::submit_for(Timeout timeout, Frame frame, uint64_t tag, Frame into) {
  impl_->here().feed.submit(std::move(frame), tag, std::move(into),
                            patience_for(timeout, impl_->wait_check));
}

std::optional<Result> Runner::take() { return take_for(kForEver); }

std::optional<Result> Runner::take_for(Timeout timeout) {
  std::optional<Feed::Tagged> taken =
      impl_->here().feed.take(patience_for(timeout, impl_->wait_check));
  if (!taken) return std::nullopt;

  Outcome& outcome = taken->outcome;
  const Result::Status status = status_of(outcome);
  return Result{status, taken->tag, std::move(outcome.outputs), std::move(outcome.error)};
}

void Runner::finish() { impl_->here().feed.finish(); }

uint64_t Runner::dropped() const {
  const Impl::OfProcess& parts = *impl_->latest;
  return parts.is_inherited() ? 0 : parts.feed.dropped();
}

Stats Runner::stats() const {
  const Impl::OfProcess& parts = *impl_->latest;
  return parts.is_inherited() ? parts.pipeline->closed_copy()->stats() : parts.pipeline->stats();
}

void Runner::set_wait_check(std::function<void()> check) { impl_->wait_check = std::move(check); }

void Runner::close() { impl_->here(&Pipeline::closed_copy).feed.close(); }

Runner::OrderedOutputs::OrderedOutputs(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Runner::OrderedOutputs::OrderedOutputs(OrderedOutputs&&) noexcept = default;
Runner::OrderedOutputs& Runner::OrderedOutputs::operator=(OrderedOutputs&&) noexcept = default;
Runner::OrderedOutputs::~OrderedOutputs() = default;

std::optional<Frame> Runner::OrderedOutputs::next() {
  if (impl_->generation != fork_generation()) {
    fail("this map() began before a fork, so its frames are the parent's; call map() again");
  }
  std::optional<Outcome> outcome = impl_->stream->next();
  if (!outcome) return std::nullopt;
  return outputs_or_throw(std::move(*outcome));
}

}  // namespace parapipe
