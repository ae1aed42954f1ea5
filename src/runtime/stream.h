// Runs a sequence of frames through a pipeline, and hands out the outcomes in order. For callers
// that submit frames themselves, see feed.h.
#pragma once

#include <deque>
#include <exception>
#include <functional>
#include <optional>

#include "runtime/pipeline.h"

namespace parapipe {

/// Returns the next frame, or nothing at the end. If it throws InputError, that one frame is bad.
/// Any other exception ends the sequence.
using FrameSource = std::function<std::optional<Frame>()>;

/// What came of asking a source for one frame.
struct StreamEntry {
  /// Null if there is no frame in the pipeline for it.
  Pipeline::Ticket ticket;
  std::exception_ptr error;
  /// Whether the source has no more frames.
  bool is_last = false;

  /// Asks the source for a frame and submits it. Never throws.
  static StreamEntry read(const FrameSource& source, Pipeline& pipeline,
                          OutputUse use = OutputUse::kKeep);

  /// Throws the error, or returns the outcome, which must be available. Returns nothing for the
  /// end of the source.
  std::optional<Outcome> take(Pipeline& pipeline) const;
};

/// Pulls frames from a source to keep a pipeline full, all on the calling thread. It asks for a
/// frame only when the pipeline has room and no outcome is waiting, so the memory in use stays
/// bounded however long the source is. For a source that may wait, see live_stream.h.
class Stream {
 public:
  Stream(Pipeline& pipeline, FrameSource source, OutputUse use = OutputUse::kKeep)
      : pipeline_(pipeline), source_(std::move(source)), use_(use) {}

  /// Waits for the next outcome, and returns nothing after the last. An exception of the source,
  /// or the InputError of a frame that does not fit the model, is thrown in that frame's place.
  /// Throws Interrupted after an interrupt.
  std::optional<Outcome> next();

 private:
  Pipeline& pipeline_;
  FrameSource source_;
  OutputUse use_;
  std::deque<StreamEntry> entries_;
  bool ended_ = false;
};

/// Returns the outcome's outputs. Throws RunError if the frame failed.
Frame outputs_or_throw(Outcome outcome);

}  // namespace parapipe
