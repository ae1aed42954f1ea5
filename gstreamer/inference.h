// The work of the element while it is paused or playing.
//
// Upstream's thread converts each frame and submits it. The source pad's task takes the results and
// pushes the frames on. Between the two is a queue of the buffers whose frames are in flight, and
// of the events that must keep their places among those.
#pragma once

#include <gst/video/video.h>
#include <parapipe/picture.h>
#include <parapipe/runner.h>

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>

#include "settings.h"
#include "tensor_meta.h"

namespace parapipe::gstreamer {

class Inference {
 public:
  /// Loads the model. Throws Error.
  Inference(const Settings& settings, GstElement* element, GstPad* source_pad);
  Inference(const Inference&) = delete;
  Inference& operator=(const Inference&) = delete;
  ~Inference();

  /// The video that the model takes. The caller owns the result.
  GstCaps* caps() const;

  /// How long a frame stays in the element, and how many may be in it.
  GstClockTime latency() const { return latency_; }
  int most_frames() const { return most_frames_; }
  bool drops() const { return drops_; }
  uint64_t dropped() const { return dropped_; }

  // These are for upstream's thread, and take over the buffer or the event. The first two throw
  // Error.

  GstFlowReturn add_frame(GstBuffer* buffer);
  /// Takes the format of the frames that follow, and times the model on it.
  void set_format(GstCaps* caps);
  /// An event is queued even during a flush, since upstream would take a refusal for an error.
  void add_event(GstEvent* event);
  /// Waits until all that is queued has been pushed. Returns false if a flush came first.
  bool drain();

  /// Ends every wait, and refuses frames until start().
  void begin_flush();
  /// Discards what is queued, and starts the source pad's task, which must not be running.
  void start();

 private:
  Frame frame_from(const uint8_t* pixels, size_t row_bytes) const;
  void raise_latency_to(double ms);

  // These run on the source pad's task.
  void push_next();
  GstFlowReturn push_frame(GstBuffer* buffer);
  void push_event(GstEvent* event);

  GstElement* const element_;
  GstPad* const source_pad_;
  const bool is_bgr_;
  const bool drops_;

  Runner runner_;
  const TensorInfo input_;
  const PictureInput picture_;
  const TensorMetaWriter writer_;
  const int most_frames_;

  GstVideoInfo format_{};
  bool follows_a_gap_ = false;
  uint64_t pushed_ = 0;
  /// Of the latest frame. A series of failures gets one warning.
  bool has_failed_ = false;
  std::atomic<GstClockTime> latency_ = 0;
  std::atomic<uint64_t> dropped_ = 0;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<GstMiniObject*> queue_;
  int queued_frames_ = 0;
  bool is_pushing_ = false;
  bool is_flushing_ = true;
  /// What downstream said of the latest frame, and whether upstream has yet to hear of it.
  GstFlowReturn flow_ = GST_FLOW_OK;
  bool is_flow_unreported_ = false;
};

}  // namespace parapipe::gstreamer
