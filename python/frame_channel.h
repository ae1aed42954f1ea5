// Hands frames from a Python thread to the thread with which Runner::map() reads its source.
//
// That thread could call the Python iterator itself. But it would then have to be waited for when
// the map is dropped or the program ends, and the iterator may wait for a camera for ever.
#pragma once

#include <parapipe/tensor.h>

#include <condition_variable>
#include <mutex>
#include <optional>
#include <string>

namespace parapipe::python {

/// Thread safe. Each request gets one answer.
class FrameChannel {
 public:
  /// A frame, or what is wrong with a bad one. With neither, it is the end of the frames.
  struct Answer {
    std::optional<Frame> frame;
    std::string problem;
  };

  /// The source for Runner::map(). Throws InputError for a bad frame.
  std::optional<Frame> request();

  /// Returns false once the channel is closed.
  bool wait_for_request();
  void answer(Answer given);

  /// Ends both waits, and all later ones.
  void close();

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  bool is_requested_ = false;
  bool is_closed_ = false;
  Answer answer_;
};

}  // namespace parapipe::python
