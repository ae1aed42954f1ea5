#pragma once

#include <parapipe/runner.h>

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <optional>

#include "runtime/pipeline.h"

namespace parapipe {

/// Frames in from any threads, and their outcomes out in order, each with its caller's tag. Every
/// frame gets one, even if it is dropped. A `poll` is called every so often while a call waits, and
/// may throw to give that call up; nothing is lost by that.
class Feed {
 public:
  using Poll = std::function<void()>;
  struct Tagged {
    uint64_t tag;
    Outcome outcome;
  };
  /// The outcomes that may wait to be taken.
  static constexpr size_t kMostUntaken = 1024;

  Feed(Pipeline& pipeline, WhenFull when_full) : pipeline_(pipeline), when_full_(when_full) {}

  void submit(Frame frame, uint64_t tag, Frame into = {}, const Poll& poll = {});
  /// Nothing once it is finished and empty.
  std::optional<Tagged> take(const Poll& poll = {});
  void finish();
  /// Closes the pipeline too.
  void close();
  /// Among the outcomes that have been taken.
  uint64_t dropped() const { return dropped_; }

 private:
  struct Entry {
    uint64_t tag;
    /// Null for a frame that was dropped at once.
    Pipeline::Ticket ticket;
  };

  Pipeline& pipeline_;
  WhenFull when_full_;
  /// Is held while a frame is submitted, so the entries are in the order of the pipeline's frames.
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Entry> entries_;
  bool finished_ = false;
  std::atomic<uint64_t> dropped_ = 0;
};

}  // namespace parapipe
