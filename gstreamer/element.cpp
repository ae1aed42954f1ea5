// The element `parapipe` as GStreamer sees it: its properties, pads, events, queries and states.
// inference.h has the work on the frames.
#include <gst/gst.h>

#include <array>
#include <memory>

#include "inference.h"

namespace parapipe::gstreamer {
namespace {

constexpr const char* kVideo = GST_VIDEO_CAPS_MAKE("{ RGB, BGR, GRAY8 }");

struct TextProperty {
  const char* name;
  std::string Settings::* field;
  const char* help;
};

constexpr auto kTextProperties = std::to_array<TextProperty>({
    {"model", &Settings::model, "An ONNX file with one input, which is a picture"},
    {"plan", &Settings::plan,
     "A plan, or a folder from `parapipe tune`; default: the plans in the cache, or all cores"},
    {"soc", &Settings::soc, "A SoC file, for a plan that uses its names, plugins or options"},
    {"mean", &Settings::mean,
     "Taken from each channel, scaled to 0..1: one number, or three with commas"},
    {"std", &Settings::deviation, "Each channel is then divided by this"},
    {"tensor-ids", &Settings::tensor_ids,
     "An id for each output, with commas; default: the outputs' names"},
});

/// Properties are numbered from 1, and those of text come first.
enum : guint { kBgr = kTextProperties.size() + 1, kDrop, kDropped };

struct Element {
  GstElement parent;
  GstPad* sink_pad;
  GstPad* source_pad;

  /// GObject runs no constructors, so this is made by hand. The object's lock guards it.
  struct State {
    Settings settings;
    /// It is there while the element is paused or playing.
    std::shared_ptr<Inference> inference;
  }* state;
};

GstElementClass* parent_class = nullptr;

Element& element_of(gpointer object) { return *static_cast<Element*>(object); }

template <typename Work>
auto with_state(gpointer object, Work work) {
  const std::unique_ptr<GMutexLocker, decltype(&g_mutex_locker_free)> lock(
      g_mutex_locker_new(GST_OBJECT_GET_LOCK(object)), g_mutex_locker_free);
  return work(*element_of(object).state);
}

std::shared_ptr<Inference> inference_of(gpointer object) {
  return with_state(object, [](Element::State& state) { return state.inference; });
}

void set_property(GObject* object, guint number, const GValue* value, GParamSpec* /*spec*/) {
  with_state(object, [&](Element::State& state) {
    if (number == kBgr || number == kDrop) {
      (number == kBgr ? state.settings.is_bgr : state.settings.drops) = g_value_get_boolean(value);
    } else {
      const char* text = g_value_get_string(value);
      state.settings.*kTextProperties.at(number - 1).field = text == nullptr ? "" : text;
    }
  });
}

void get_property(GObject* object, guint number, GValue* value, GParamSpec* /*spec*/) {
  with_state(object, [&](const Element::State& state) {
    if (number == kDropped) {
      g_value_set_uint64(value, state.inference ? state.inference->dropped() : 0);
    } else if (number == kBgr || number == kDrop) {
      g_value_set_boolean(value, number == kBgr ? state.settings.is_bgr : state.settings.drops);
    } else {
      g_value_set_string(value, (state.settings.*kTextProperties.at(number - 1).field).c_str());
    }
  });
}

GstFlowReturn on_frame(GstPad* /*pad*/, GstObject* parent, GstBuffer* buffer) {
  try {
    return inference_of(parent)->add_frame(buffer);
  } catch (const std::exception& error) {
    GST_ELEMENT_ERROR(parent, STREAM, FAILED, ("%s", error.what()), (nullptr));
    return GST_FLOW_ERROR;
  }
}

gboolean on_sink_event(GstPad* pad, GstObject* parent, GstEvent* event) {
  const std::shared_ptr<Inference> inference = inference_of(parent);
  if (!inference ||
      (!GST_EVENT_IS_SERIALIZED(event) && GST_EVENT_TYPE(event) != GST_EVENT_FLUSH_START)) {
    return gst_pad_event_default(pad, parent, event);
  }

  GstPad* source_pad = element_of(parent).source_pad;
  if (GST_EVENT_TYPE(event) == GST_EVENT_FLUSH_START ||
      GST_EVENT_TYPE(event) == GST_EVENT_FLUSH_STOP) {
    // The task may be waiting downstream, so the event must go there before the task can pause.
    const bool ends_flush = GST_EVENT_TYPE(event) == GST_EVENT_FLUSH_STOP;
    inference->begin_flush();
    const gboolean is_pushed = gst_pad_push_event(source_pad, event);
    gst_pad_pause_task(source_pad);
    if (ends_flush) inference->start();
    return is_pushed;
  }

  if (GST_EVENT_TYPE(event) == GST_EVENT_CAPS) {
    GstCaps* caps = nullptr;
    gst_event_parse_caps(event, &caps);
    try {
      inference->set_format(caps);
    } catch (const std::exception& error) {
      GST_ELEMENT_ERROR(parent, STREAM, FORMAT, ("%s", error.what()), (nullptr));
      gst_event_unref(event);
      return FALSE;
    }
  }
  inference->add_event(event);
  return TRUE;
}

/// Frames pass unchanged, so either pad takes what both the model and the far side do.
gboolean answer_caps(GstPad* pad, GstObject* parent, GstQuery* query, const Inference* inference) {
  const auto narrowed = [](GstCaps* caps, GstCaps* preferred) {
    if (preferred == nullptr) return caps;
    GstCaps* common = gst_caps_intersect_full(preferred, caps, GST_CAPS_INTERSECT_FIRST);
    gst_caps_unref(caps);
    return common;
  };
  GstCaps* filter = nullptr;
  gst_query_parse_caps(query, &filter);
  GstCaps* own = narrowed(
      inference != nullptr ? inference->caps() : gst_pad_get_pad_template_caps(pad), filter);

  const Element& element = element_of(parent);
  GstCaps* caps =
      gst_pad_peer_query_caps(pad == element.sink_pad ? element.source_pad : element.sink_pad, own);
  gst_query_set_caps_result(query, caps);
  gst_caps_unref(caps);
  gst_caps_unref(own);
  return TRUE;
}

/// A source with few buffers, such as a camera, must have enough to keep the runner busy.
void ask_for_more_buffers(GstQuery* query, guint count) {
  if (gst_query_get_n_allocation_pools(query) == 0) {
    GstCaps* caps = nullptr;
    GstVideoInfo format;
    gst_query_parse_allocation(query, &caps, nullptr);
    if (caps == nullptr || !gst_video_info_from_caps(&format, caps)) return;
    gst_query_add_allocation_pool(query, nullptr, format.size, 0, 0);
  }

  GstBufferPool* pool = nullptr;
  guint size = 0;
  guint least = 0;
  guint most = 0;
  gst_query_parse_nth_allocation_pool(query, 0, &pool, &size, &least, &most);
  least = most == 0 ? least + count : std::min(least + count, most);
  gst_query_set_nth_allocation_pool(query, 0, pool, size, least, most);
  gst_clear_object(&pool);
}

void add_own_latency(GstQuery* query, const Inference& inference) {
  gboolean is_live = FALSE;
  GstClockTime least = 0;
  GstClockTime most = 0;
  gst_query_parse_latency(query, &is_live, &least, &most);
  const GstClockTime own = inference.latency();
  const bool has_no_limit = inference.drops() || !GST_CLOCK_TIME_IS_VALID(most);
  gst_query_set_latency(query, is_live, least + own,
                        has_no_limit ? GST_CLOCK_TIME_NONE : most + own);
}

gboolean on_query(GstPad* pad, GstObject* parent, GstQuery* query) {
  const std::shared_ptr<Inference> inference = inference_of(parent);
  if (GST_QUERY_TYPE(query) == GST_QUERY_CAPS)
    return answer_caps(pad, parent, query, inference.get());
  if (!inference) return gst_pad_query_default(pad, parent, query);
  if (GST_PAD_IS_SINK(pad) && GST_QUERY_IS_SERIALIZED(query) && !inference->drain()) return FALSE;

  const gboolean is_answered = gst_pad_query_default(pad, parent, query);
  if (GST_QUERY_TYPE(query) == GST_QUERY_ALLOCATION) {
    ask_for_more_buffers(query, inference->most_frames() + 1);
    return TRUE;
  }
  if (is_answered && GST_QUERY_TYPE(query) == GST_QUERY_LATENCY) add_own_latency(query, *inference);
  return is_answered;
}

gboolean on_source_activation(GstPad* pad, GstObject* parent, GstPadMode mode, gboolean is_active) {
  if (mode != GST_PAD_MODE_PUSH) return FALSE;
  const std::shared_ptr<Inference> inference = inference_of(parent);
  if (!inference) return !is_active;
  if (is_active) {
    inference->start();
    return TRUE;
  }
  inference->begin_flush();
  return gst_pad_stop_task(pad);
}

GstStateChangeReturn change_state(GstElement* element, GstStateChange change) {
  const auto replace = [&](std::shared_ptr<Inference> inference) {
    with_state(element, [&](Element::State& state) { state.inference.swap(inference); });
  };
  if (change == GST_STATE_CHANGE_READY_TO_PAUSED) {
    try {
      const Settings settings =
          with_state(element, [](Element::State& state) { return state.settings; });
      replace(std::make_shared<Inference>(settings, element, element_of(element).source_pad));
    } catch (const std::exception& error) {
      GST_ELEMENT_ERROR(element, RESOURCE, SETTINGS, ("%s", error.what()), (nullptr));
      return GST_STATE_CHANGE_FAILURE;
    }
  }

  const GstStateChangeReturn result = parent_class->change_state(element, change);
  if (change == GST_STATE_CHANGE_PAUSED_TO_READY) {
    // A flush that ended while the pads were stopping may have started the task again.
    on_source_activation(element_of(element).source_pad, GST_OBJECT(element), GST_PAD_MODE_PUSH,
                         FALSE);
    replace(nullptr);
  }
  return result;
}

void initialise_element(GTypeInstance* instance, gpointer type) {
  Element& element = element_of(instance);
  element.state = new Element::State;
  const auto add_pad = [&](const char* name) {
    GstPad* pad = gst_pad_new_from_template(
        gst_element_class_get_pad_template(GST_ELEMENT_CLASS(type), name), name);
    gst_pad_set_query_function(pad, on_query);
    GST_PAD_SET_PROXY_ALLOCATION(pad);
    gst_element_add_pad(&element.parent, pad);
    return pad;
  };
  element.sink_pad = add_pad("sink");
  element.source_pad = add_pad("src");
  gst_pad_set_chain_function(element.sink_pad, on_frame);
  gst_pad_set_event_function(element.sink_pad, on_sink_event);
  gst_pad_set_activatemode_function(element.source_pad, on_source_activation);
}

void install_properties(GObjectClass* type) {
  const auto flags = static_cast<GParamFlags>(int{G_PARAM_READWRITE} | GST_PARAM_MUTABLE_READY);
  for (guint number = 1; const auto& [name, field, help] : kTextProperties) {
    g_object_class_install_property(type, number++,
                                    g_param_spec_string(name, name, help, "", flags));
  }
  g_object_class_install_property(
      type, kBgr,
      g_param_spec_boolean("bgr", "bgr", "The model takes blue first, and red last", FALSE, flags));
  g_object_class_install_property(
      type, kDrop,
      g_param_spec_boolean("drop", "drop",
                           "Drop a frame that finds the element full, in place of waiting", FALSE,
                           flags));
  g_object_class_install_property(
      type, kDropped,
      g_param_spec_uint64("dropped", "dropped", "How many frames it has dropped", 0, G_MAXUINT64, 0,
                          G_PARAM_READABLE));
}

void initialise_class(gpointer type, gpointer /*data*/) {
  parent_class = GST_ELEMENT_CLASS(g_type_class_peek_parent(type));
  GObjectClass* object_class = G_OBJECT_CLASS(type);
  object_class->set_property = set_property;
  object_class->get_property = get_property;
  object_class->finalize = [](GObject* object) {
    delete element_of(object).state;
    G_OBJECT_CLASS(parent_class)->finalize(object);
  };
  install_properties(object_class);

  GstElementClass* element_class = GST_ELEMENT_CLASS(type);
  element_class->change_state = change_state;
  gst_element_class_set_static_metadata(
      element_class, "parapipe", "Filter/Analyzer/Video",
      "Runs an ONNX model on each frame, and attaches its outputs as tensor metadata",
      "The parapipe project");
  GstCaps* video = gst_caps_from_string(kVideo);
  gst_element_class_add_pad_template(
      element_class, gst_pad_template_new("sink", GST_PAD_SINK, GST_PAD_ALWAYS, video));
  gst_element_class_add_pad_template(
      element_class, gst_pad_template_new("src", GST_PAD_SRC, GST_PAD_ALWAYS, video));
  gst_caps_unref(video);
}

gboolean register_element(GstPlugin* plugin) {
  const GType type = g_type_register_static_simple(
      GST_TYPE_ELEMENT, "GstParapipe", sizeof(GstElementClass), initialise_class, sizeof(Element),
      initialise_element, G_TYPE_FLAG_NONE);
  return gst_element_register(plugin, "parapipe", GST_RANK_NONE, type);
}

}  // namespace
}  // namespace parapipe::gstreamer

GST_PLUGIN_DEFINE(GST_VERSION_MAJOR, GST_VERSION_MINOR, parapipe,
                  "Runs ONNX models on all of a chip's processors",
                  parapipe::gstreamer::register_element, VERSION, "Apache-2.0", PACKAGE, "parapipe")
