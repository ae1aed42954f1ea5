#include "inference.h"

#include <parapipe/error.h>

#include <chrono>
#include <memory>
#include <utility>

namespace parapipe::gstreamer {
namespace {

/// A frame that comes later than the latency says is thrown away by a sink, so there is a margin.
constexpr double kLatencyMargin = 1.5;
constexpr int kFramesBetweenLatencyChecks = 32;

Runner open_runner(const Settings& settings) {
  if (settings.model.empty()) throw InputError("the property 'model' must name an ONNX file");
  return {settings.model, settings.plan, {.soc = settings.soc}};
}

TensorInfo only_input(const Runner& runner) {
  const std::vector<TensorInfo> inputs = runner.inputs();
  if (inputs.size() == 1) return inputs.front();
  throw InputError("the model must have one input, and has " + std::to_string(inputs.size()));
}

}  // namespace

// With twice the runner's capacity, a frame is always waiting when one ends. A runner on a folder
// of plans also sees from that that it has a backlog.
Inference::Inference(const Settings& settings, GstElement* element, GstPad* source_pad)
    : element_(element),
      source_pad_(source_pad),
      is_bgr_(settings.is_bgr),
      drops_(settings.drops),
      runner_(open_runner(settings)),
      input_(only_input(runner_)),
      picture_(input_, numbers_in(settings.mean, "mean"), numbers_in(settings.deviation, "std")),
      writer_(runner_.outputs(), entries_of(settings.tensor_ids)),
      most_frames_(2 * runner_.capacity()) {}

Inference::~Inference() {
  for (GstMiniObject* item : queue_) gst_mini_object_unref(item);
}

GstCaps* Inference::caps() const {
  const char* colours = is_bgr_ ? "BGR" : "RGB";
  GstCaps* caps = gst_caps_new_simple("video/x-raw", "format", G_TYPE_STRING,
                                      picture_.channels() == 1 ? "GRAY8" : colours, nullptr);
  for (const auto& [field, size] :
       {std::pair("width", picture_.width()), std::pair("height", picture_.height())}) {
    if (size >= 0) gst_caps_set_simple(caps, field, G_TYPE_INT, static_cast<int>(size), nullptr);
  }
  return caps;
}

Frame Inference::frame_from(const uint8_t* pixels, size_t row_bytes) const {
  return {{input_.name, picture_.to_tensor(pixels, format_.width, format_.height, row_bytes)}};
}

void Inference::set_format(GstCaps* caps) {
  const std::pair earlier_size(format_.width, format_.height);
  if (!gst_video_info_from_caps(&format_, caps)) throw InputError("the caps are not of raw video");
  if (earlier_size == std::pair(format_.width, format_.height)) return;

  // The first run is slow, and is better spent here than on a frame that has a time to keep.
  const std::vector<uint8_t> grey(format_.size, 128);
  try {
    runner_.run(frame_from(grey.data(), format_.stride[0]));
    const auto began = std::chrono::steady_clock::now();
    runner_.run(frame_from(grey.data(), format_.stride[0]));
    raise_latency_to(Timeout(std::chrono::steady_clock::now() - began).count());
  } catch (const RunError& error) {
    GST_ELEMENT_WARNING(element_, STREAM, FAILED,
                        ("The model fails on a grey frame: %s", error.what()), (nullptr));
  }
}

void Inference::raise_latency_to(double ms) {
  const double nanoseconds = ms * GST_MSECOND;
  if (nanoseconds <= static_cast<double>(latency_)) return;
  latency_ = static_cast<GstClockTime>(kLatencyMargin * nanoseconds);
  gst_element_post_message(element_, gst_message_new_latency(GST_OBJECT(element_)));
}

GstFlowReturn Inference::add_frame(GstBuffer* buffer) {
  std::unique_ptr<GstBuffer, decltype(&gst_buffer_unref)> held(buffer, gst_buffer_unref);
  std::unique_lock lock(mutex_);
  const auto has_room = [&] { return queued_frames_ < most_frames_; };
  if (!drops_) changed_.wait(lock, [&] { return is_flushing_ || has_room(); });
  if (is_flushing_) return GST_FLOW_FLUSHING;
  is_flow_unreported_ = false;
  const GstFlowReturn flow = flow_;
  if (!has_room()) {
    ++dropped_;
    follows_a_gap_ = true;
    return flow;
  }
  lock.unlock();

  if (format_.finfo == nullptr) return GST_FLOW_NOT_NEGOTIATED;
  GstVideoFrame video;
  if (!gst_video_frame_map(&video, &format_, buffer, GST_MAP_READ)) {
    throw InputError("a buffer does not hold a frame of the size that its caps give");
  }
  std::unique_ptr<GstVideoFrame, decltype(&gst_video_frame_unmap)> mapped(&video,
                                                                          gst_video_frame_unmap);
  Frame frame = frame_from(static_cast<const uint8_t*>(video.data[0]), video.info.stride[0]);
  mapped.reset();
  runner_.submit(std::move(frame));

  // This copies only the buffer's header, and only if someone else holds it too.
  buffer = gst_buffer_make_writable(held.release());
  if (std::exchange(follows_a_gap_, false)) GST_BUFFER_FLAG_SET(buffer, GST_BUFFER_FLAG_DISCONT);

  lock.lock();
  queue_.push_back(GST_MINI_OBJECT(buffer));
  ++queued_frames_;
  changed_.notify_all();
  return flow;
}

void Inference::add_event(GstEvent* event) {
  // Downstream may have had enough of the old stream, which says nothing of a new one.
  const bool starts_anew =
      GST_EVENT_TYPE(event) == GST_EVENT_STREAM_START || GST_EVENT_TYPE(event) == GST_EVENT_SEGMENT;
  if (starts_anew) drain();

  const std::scoped_lock lock(mutex_);
  if (starts_anew && flow_ == GST_FLOW_EOS) flow_ = GST_FLOW_OK;
  queue_.push_back(GST_MINI_OBJECT(event));
  changed_.notify_all();
}

bool Inference::drain() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return is_flushing_ || (queue_.empty() && !is_pushing_); });
  return !is_flushing_;
}

void Inference::begin_flush() {
  const std::scoped_lock lock(mutex_);
  is_flushing_ = true;
  changed_.notify_all();
}

void Inference::start() {
  const std::scoped_lock lock(mutex_);
  for (GstMiniObject* item : std::exchange(queue_, {})) {
    if (GST_IS_BUFFER(item)) {
      runner_.take();
    } else if (GstEvent* event = GST_EVENT(item); GST_EVENT_IS_STICKY(event) &&
                                                  GST_EVENT_TYPE(event) != GST_EVENT_SEGMENT &&
                                                  GST_EVENT_TYPE(event) != GST_EVENT_EOS) {
      // Caps and tags outlast a flush, and upstream will not send them again.
      queue_.push_back(item);
      continue;
    }
    gst_mini_object_unref(item);
  }
  queued_frames_ = 0;
  is_flushing_ = false;
  flow_ = GST_FLOW_OK;
  gst_pad_start_task(
      source_pad_, [](gpointer self) { static_cast<Inference*>(self)->push_next(); }, this,
      nullptr);
}

void Inference::push_next() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return is_flushing_ || !queue_.empty(); });
  if (is_flushing_) {
    gst_pad_pause_task(source_pad_);
    return;
  }
  GstMiniObject* item = queue_.front();
  queue_.pop_front();
  is_pushing_ = true;
  lock.unlock();

  if (GST_IS_BUFFER(item)) {
    const GstFlowReturn flow = push_frame(GST_BUFFER(item));
    lock.lock();
    if (flow != flow_) is_flow_unreported_ = true;
    flow_ = flow;
  } else {
    push_event(gst_event_ref(GST_EVENT(item)));
    lock.lock();
    // A flush may have kept it from the pad, so start() decides whether it goes again.
    if (is_flushing_) {
      queue_.push_front(item);
    } else {
      gst_mini_object_unref(item);
    }
  }
  is_pushing_ = false;
  changed_.notify_all();
}

GstFlowReturn Inference::push_frame(GstBuffer* buffer) {
  const Result result = runner_.take().value();
  {
    // Downstream may keep us for long, and the next frame can run meanwhile.
    const std::scoped_lock lock(mutex_);
    --queued_frames_;
    changed_.notify_all();
  }

  if (result.status == Result::Status::kDone) {
    writer_.attach(result.outputs, buffer);
  } else if (!has_failed_) {
    GST_ELEMENT_WARNING(element_, STREAM, FAILED,
                        ("A frame goes on without outputs: %s", result.error.c_str()), (nullptr));
  }
  has_failed_ = result.status != Result::Status::kDone;
  if (++pushed_ % kFramesBetweenLatencyChecks == 0)
    raise_latency_to(runner_.stats().p95_ms.value_or(0));
  return gst_pad_push(source_pad_, buffer);
}

// Upstream normally reports an error of the flow, but it cannot once it has sent its last frame.
void Inference::push_event(GstEvent* event) {
  if (GST_EVENT_TYPE(event) == GST_EVENT_EOS) {
    std::unique_lock lock(mutex_);
    const GstFlowReturn flow = is_flow_unreported_ ? flow_ : GST_FLOW_OK;
    lock.unlock();
    if (flow == GST_FLOW_NOT_LINKED || flow < GST_FLOW_EOS) GST_ELEMENT_FLOW_ERROR(element_, flow);
  }
  gst_pad_push_event(source_pad_, event);
}

}  // namespace parapipe::gstreamer
