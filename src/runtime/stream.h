#pragma once

#include <deque>
#include <functional>
#include <optional>

#include "runtime/pipeline.h"

namespace parapipe {

/// Keeps a pipeline full from one thread and hands out the outcomes in order. It asks for a frame
/// only when there is room, and never while an outcome is waiting, so memory stays bounded.
class Stream {
 public:
  /// `source` gives nothing at the end. `poll` is called every so often while waiting, and may
  /// throw to give up; by default it throws Interrupted.
  Stream(Pipeline& pipeline, std::function<std::optional<Frame>()> source,
         std::function<void()> poll = throw_if_interrupted);

  /// Nothing at the end. If the source throws, or gives a frame that is refused, the outcomes of
  /// the earlier frames come first and then the exception.
  std::optional<Outcome> next();

 private:
  void feed();

  Pipeline& pipeline_;
  std::function<std::optional<Frame>()> source_;
  std::function<void()> poll_;
  std::deque<Pipeline::Ticket> tickets_;
  bool ended_ = false;
  std::exception_ptr source_error_;
};

/// The outcome's outputs. Throws RunError if the frame failed.
Frame outputs_or_throw(Outcome outcome);

}  // namespace parapipe
