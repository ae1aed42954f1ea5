// Runs a sequence of frames through a pipeline from a single thread. For several threads, see
// feed.h.
#pragma once

#include <deque>
#include <functional>
#include <optional>

#include "runtime/pipeline.h"

namespace parapipe {

/// Pulls frames from a source to keep a pipeline full, and hands out the outcomes in order. It asks
/// for a frame only when the pipeline has room and no outcome is waiting, so the memory in use
/// stays bounded however long the source is.
class Stream {
 public:
  /// `source` returns the next frame, or nothing at the end. `poll` is called regularly during a
  /// wait, and may throw to abandon it. The default throws Interrupted after an interrupt.
  Stream(Pipeline& pipeline, std::function<std::optional<Frame>()> source,
         std::function<void()> poll = throw_if_interrupted);

  /// Waits for the next outcome, and returns nothing after the last. If the source throws, or gives
  /// a frame that the pipeline refuses, the outcomes of the earlier frames are returned first, and
  /// the exception is thrown after them.
  std::optional<Outcome> next();

 private:
  /// Submits the source's next frame. An exception ends the input, and is kept for next() to throw.
  void feed();

  Pipeline& pipeline_;
  std::function<std::optional<Frame>()> source_;
  std::function<void()> poll_;
  std::deque<Pipeline::Ticket> tickets_;
  bool ended_ = false;
  std::exception_ptr source_error_;
};

/// Returns the outcome's outputs. Throws RunError if the frame failed.
Frame outputs_or_throw(Outcome outcome);

}  // namespace parapipe
