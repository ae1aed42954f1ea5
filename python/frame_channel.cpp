#include "frame_channel.h"

#include <parapipe/error.h>

#include <utility>

namespace parapipe::python {

std::optional<Frame> FrameChannel::request() {
  std::unique_lock lock(mutex_);
  is_requested_ = true;
  changed_.notify_all();
  changed_.wait(lock, [&] { return !is_requested_ || is_closed_; });

  Answer given = std::exchange(answer_, {});
  if (!given.problem.empty()) throw InputError(given.problem);
  return std::move(given.frame);
}

bool FrameChannel::wait_for_request() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return is_requested_ || is_closed_; });
  return !is_closed_;
}

void FrameChannel::answer(Answer given) {
  const std::scoped_lock lock(mutex_);
  answer_ = std::move(given);
  is_requested_ = false;
  changed_.notify_all();
}

void FrameChannel::close() {
  const std::scoped_lock lock(mutex_);
  is_closed_ = true;
  changed_.notify_all();
}

}  // namespace parapipe::python
