#include "runtime/stream.h"

#include <utility>

namespace parapipe {

Stream::Stream(Pipeline& pipeline, std::function<std::optional<Frame>()> source,
               std::function<void()> poll)
    : pipeline_(pipeline), source_(std::move(source)), poll_(std::move(poll)) {}

std::optional<Outcome> Stream::next() {
  constexpr double kPollMs = 50;
  while (!ended_ || !tickets_.empty()) {
    const Pipeline::Ticket oldest = tickets_.empty() ? nullptr : tickets_.front();
    poll_();
    if (!pipeline_.wait(oldest, /*or_room=*/!ended_, kPollMs)) continue;
    if (oldest && pipeline_.is_available(oldest)) {
      tickets_.pop_front();
      return pipeline_.take(oldest);
    }
    feed();
  }
  if (source_error_) std::rethrow_exception(std::exchange(source_error_, nullptr));
  return std::nullopt;
}

void Stream::feed() {
  try {
    std::optional<Frame> frame = source_();
    ended_ = !frame;
    if (frame) tickets_.push_back(pipeline_.submit(std::move(*frame)));
  } catch (const std::exception&) {
    source_error_ = std::current_exception();
    ended_ = true;
  }
}

Frame outputs_or_throw(Outcome outcome) {
  if (!outcome.error.empty()) fail("frame {}: {}", outcome.frame, outcome.error);
  return std::move(outcome.outputs);
}

}  // namespace parapipe
