// A stream whose source may wait for its frames, as a camera does.
#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "runtime/stream.h"

namespace parapipe {

/// Like Stream, but a thread of its own calls the source, so a finished outcome never waits for the
/// next frame. A call of the source begins only while next() is waiting. A quick source therefore
/// never runs at the same time as the caller's own code, and is left alone once the caller stops.
class LiveStream {
 public:
  /// `poll` is called regularly while next() waits, and may throw to abandon that call.
  LiveStream(Pipeline& pipeline, FrameSource source, std::function<void()> poll);
  LiveStream(const LiveStream&) = delete;
  LiveStream& operator=(const LiveStream&) = delete;

  /// Waits for a call of the source that has begun.
  ~LiveStream();

  /// As Stream::next(), for one thread at a time. Outcomes are numbered by their frames' positions
  /// in the source.
  std::optional<Outcome> next();

 private:
  /// The thread's work.
  void read_frames();

  // These are called with the lock held.
  bool has_ready_entry() const;
  Pipeline::Ticket oldest_ticket() const;
  void wait_for_entry(std::unique_lock<std::mutex>& lock);

  Pipeline& pipeline_;
  FrameSource source_;
  std::function<void()> poll_;

  std::mutex mutex_;
  std::condition_variable caller_changed_;
  std::condition_variable reader_changed_;
  std::deque<StreamEntry> entries_;
  int64_t taken_ = 0;
  bool is_caller_waiting_ = false;
  bool ended_ = false;
  /// When the current call of the source began, if there is one.
  std::optional<std::chrono::steady_clock::time_point> reading_since_;

  /// It is declared last because it uses the other fields as soon as it is made.
  std::thread reader_;
};

}  // namespace parapipe
