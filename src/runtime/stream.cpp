#include "runtime/stream.h"

#include <utility>

namespace parapipe {

StreamEntry StreamEntry::read(const FrameSource& source, Pipeline& pipeline, OutputUse use) {
  try {
    std::optional<Frame> frame = source();
    if (!frame) return {.is_last = true};
    return {pipeline.submit(std::move(*frame), {}, use)};
  } catch (const InputError&) {
    return {nullptr, std::current_exception(), /*is_last=*/pipeline.is_closed()};
  } catch (const std::exception&) {
    return {nullptr, std::current_exception(), /*is_last=*/true};
  }
}

std::optional<Outcome> StreamEntry::take(Pipeline& pipeline) const {
  if (error) std::rethrow_exception(error);
  if (!ticket) return std::nullopt;
  return pipeline.take(ticket);
}

std::optional<Outcome> Stream::next() {
  constexpr double kPollMs = 50;
  while (!ended_ || !entries_.empty()) {
    throw_if_interrupted();
    const Pipeline::Ticket oldest = entries_.empty() ? nullptr : entries_.front().ticket;
    if (!entries_.empty() && (!oldest || pipeline_.is_available(oldest))) {
      const StreamEntry entry = std::move(entries_.front());
      entries_.pop_front();
      return entry.take(pipeline_);
    }

    if (!ended_ && pipeline_.has_room()) {
      ended_ = entries_.emplace_back(StreamEntry::read(source_, pipeline_, use_)).is_last;
    } else {
      pipeline_.wait(oldest, /*or_room=*/!ended_, kPollMs);
    }
  }
  return std::nullopt;
}

Frame outputs_or_throw(Outcome outcome) {
  if (!outcome.error.empty()) fail("frame {}: {}", outcome.frame, outcome.error);
  return std::move(outcome.outputs);
}

}  // namespace parapipe
