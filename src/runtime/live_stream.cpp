#include "runtime/live_stream.h"

#include <utility>

namespace parapipe {
namespace {

constexpr std::chrono::milliseconds kStreamPollPeriod{50};

/// A call of the source that is younger than this is left to end before next() returns.
constexpr std::chrono::milliseconds kQuickCall{1};

}  // namespace

LiveStream::LiveStream(Pipeline& pipeline, FrameSource source, std::function<void()> poll)
    : pipeline_(pipeline),
      source_(std::move(source)),
      poll_(std::move(poll)),
      reader_([this] { read_frames(); }) {}

LiveStream::~LiveStream() {
  {
    const std::scoped_lock lock(mutex_);
    ended_ = true;
  }
  caller_changed_.notify_one();
  reader_.join();
}

std::optional<Outcome> LiveStream::next() {
  std::unique_lock lock(mutex_);
  wait_for_entry(lock);
  if (reading_since_) {
    const auto quick_until = *reading_since_ + kQuickCall;
    reader_changed_.wait_until(lock, quick_until, [&] { return !reading_since_; });
  }
  if (entries_.empty()) return std::nullopt;

  const StreamEntry entry = std::move(entries_.front());
  entries_.pop_front();
  const int64_t position = taken_++;

  std::optional<Outcome> outcome = entry.take(pipeline_);
  if (outcome) outcome->frame = position;
  return outcome;
}

void LiveStream::wait_for_entry(std::unique_lock<std::mutex>& lock) {
  while (true) {
    // The check comes first, so that even a stream that never waits can be given up.
    lock.unlock();
    poll_();
    lock.lock();
    if (has_ready_entry() || (entries_.empty() && ended_)) return;

    if (entries_.empty() && pipeline_.is_closed()) {
      ended_ = true;
      refuse("the runner is closed");
    }

    is_caller_waiting_ = true;
    caller_changed_.notify_one();
    if (entries_.empty()) {
      reader_changed_.wait_for(lock, kStreamPollPeriod, [&] { return !entries_.empty(); });
    }
    if (const Pipeline::Ticket oldest = oldest_ticket()) {
      lock.unlock();
      pipeline_.wait(oldest, /*or_room=*/false, kStreamPollPeriod.count());
      lock.lock();
    }
    is_caller_waiting_ = false;
  }
}

void LiveStream::read_frames() {
  const auto wants_a_frame = [&] { return is_caller_waiting_ && !has_ready_entry(); };

  std::unique_lock lock(mutex_);
  while (true) {
    caller_changed_.wait(lock, [&] { return ended_ || wants_a_frame(); });
    if (ended_) return;

    if (!pipeline_.has_room()) {
      const Pipeline::Ticket oldest = oldest_ticket();
      lock.unlock();
      pipeline_.wait(oldest, /*or_room=*/true, kStreamPollPeriod.count());
      lock.lock();
      continue;
    }

    reading_since_ = std::chrono::steady_clock::now();
    lock.unlock();
    StreamEntry entry = StreamEntry::read(source_, pipeline_);
    lock.lock();
    reading_since_.reset();
    if (ended_) return;

    ended_ = entry.is_last;
    entries_.push_back(std::move(entry));
    reader_changed_.notify_one();
  }
}

Pipeline::Ticket LiveStream::oldest_ticket() const {
  return entries_.empty() ? nullptr : entries_.front().ticket;
}

bool LiveStream::has_ready_entry() const {
  if (entries_.empty()) return false;
  return !entries_.front().ticket || pipeline_.is_available(entries_.front().ticket);
}

}  // namespace parapipe
