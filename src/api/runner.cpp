#include <parapipe/runner.h>

#include "base/text.h"
#include "runtime/feed.h"
#include "runtime/setup.h"
#include "runtime/stream.h"

namespace parapipe {

struct Runner::Impl {
  Impl(std::unique_ptr<Pipeline> started, WhenFull when_full)
      : pipeline(std::move(started)), feed(*pipeline, when_full) {}

  std::unique_ptr<Pipeline> pipeline;
  Feed feed;
};

Runner::Runner(const Path& model, const Path& plan, const RunnerOptions& options) {
  const Platform platform{options.soc, options.ort_library};
  impl_ =
      std::make_unique<Impl>(start(bind_plan(model, plan, platform), platform), options.when_full);
}

Runner::Runner(Runner&&) noexcept = default;
Runner& Runner::operator=(Runner&&) noexcept = default;
Runner::~Runner() = default;

std::vector<std::string> Runner::input_names() const { return names_of(impl_->pipeline->inputs()); }

std::vector<std::string> Runner::output_names() const { return impl_->pipeline->outputs(); }

Shape Runner::input_shape(const std::string& name) const {
  const int index = index_of(input_names(), name);
  if (index == kNone)
    refuse("the model has no input '{}'{}", name, suggestion(name, input_names()));
  return impl_->pipeline->inputs()[index].sizes();
}

Frame Runner::run(Frame frame, Frame into) {
  Pipeline& pipeline = *impl_->pipeline;
  return outputs_or_throw(pipeline.take(pipeline.submit(std::move(frame), std::move(into))));
}

void Runner::submit(Frame frame, uint64_t tag, Frame into) {
  impl_->feed.submit(std::move(frame), tag, std::move(into));
}

std::optional<Result> Runner::take() {
  std::optional<Feed::Tagged> taken = impl_->feed.take();
  if (!taken) return std::nullopt;
  Outcome& outcome = taken->outcome;
  using enum Result::Status;
  return Result{outcome.is_dropped      ? kDropped
                : outcome.error.empty() ? kDone
                                        : kFailed,
                taken->tag, std::move(outcome.outputs), std::move(outcome.error)};
}

void Runner::finish() { impl_->feed.finish(); }

uint64_t Runner::dropped() const { return impl_->feed.dropped(); }

void Runner::close() { impl_->feed.close(); }

}  // namespace parapipe
