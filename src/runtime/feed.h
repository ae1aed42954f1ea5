// The queue behind the public runner: some threads submit frames, while others take the outcomes.
// For a single thread that does both, see stream.h.
#pragma once

#include <parapipe/runner.h>

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>

#include "runtime/patience.h"
#include "runtime/pipeline.h"

namespace parapipe {

/// Accepts frames from any thread, and hands out their outcomes in the order of submission, each
/// with the tag that it was submitted with. Every frame gets an outcome, even if it was dropped.
/// A call that runs out of patience loses no outcome.
class Feed {
 public:
  struct Tagged {
    uint64_t tag;
    Outcome outcome;
  };
  /// The limit on frames that were submitted and whose outcomes have not been taken. It bounds the
  /// memory in use when the caller stops taking them.
  static constexpr size_t kMostUntaken = 1024;

  /// A feed that drops frames also drops outputs that have waited this long to be taken, once newer
  /// ones are there. A slow reader then gets recent results, and a short pause loses nothing.
  static constexpr double kLongestUntakenMs = 100;

  Feed(Pipeline& pipeline, WhenFull when_full) : pipeline_(pipeline), when_full_(when_full) {}

  /// Submits a frame. Outputs that `into` has are written there. If there is no room, it either
  /// waits or drops a frame, as `when_full` says. Throws InputError if the frame does not fit the
  /// model, or after finish().
  void submit(Frame frame, uint64_t tag, Frame into = {}, const Patience& patience = Patience());
  /// Waits for the oldest outcome and returns it. Returns nothing once finish() has been called and
  /// all outcomes have been taken.
  std::optional<Tagged> take(const Patience& patience = Patience());
  /// Declares that no more frames will come. Those already submitted still run.
  void finish();
  /// Does the same, and also closes the pipeline, which cancels the unfinished frames.
  void close();
  /// Returns how many of the outcomes taken so far were of dropped frames.
  uint64_t dropped() const { return dropped_; }

 private:
  struct Entry {
    uint64_t tag;
    /// This is null if the feed has let go of the frame's tensors. The frame then counts as
    /// dropped, unless it has failed with `error`.
    Pipeline::Ticket ticket;
    std::string error;
  };

  /// Call it with the lock held.
  void drop_stale_outputs();

  Pipeline& pipeline_;
  WhenFull when_full_;
  /// It is held while a frame is submitted, which keeps `entries_` in the pipeline's order.
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Entry> entries_;
  /// How many entries at the front are known to hold neither inputs nor outputs.
  size_t emptied_ = 0;
  bool finished_ = false;
  std::atomic<uint64_t> dropped_ = 0;
};

}  // namespace parapipe
