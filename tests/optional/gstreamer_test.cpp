// The element in real pipelines, through `./dev test-gstreamer`.
#include <gst/analytics/analytics.h>
#include <gst/app/app.h>
#include <gst/video/video.h>
#include <gtest/gtest.h>
#include <parapipe/runner.h>

#include <atomic>
#include <memory>
#include <set>

namespace parapipe {
namespace {

constexpr const char* kModel = DATA "/formats/v1/model.onnx";
/// Its input is <batch>x3x<height>x<width>.
constexpr const char* kOpenModel = DATA "/awkward-models/symbolic-dims/model.onnx";
constexpr GstClockTime kPatience = 60 * GST_SECOND;

using Sample = std::unique_ptr<GstSample, decltype(&gst_sample_unref)>;

/// `source ! parapipe PROPERTIES ! rest`, in which the rest may have an appsink named "sink".
class Pipeline {
 public:
  Pipeline(const std::string& source, const std::string& properties,
           const std::string& rest = "appsink name=sink sync=false max-buffers=1") {
    gst_init(nullptr, nullptr);
    const std::string text =
        source + " ! parapipe name=it " + properties + (rest.empty() ? "" : " ! " + rest);
    bin_ = gst_parse_launch(text.c_str(), nullptr);
    EXPECT_NE(bin_, nullptr) << text;
  }
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;
  ~Pipeline() {
    set(GST_STATE_NULL);
    gst_object_unref(bin_);
  }

  GstElement* bin() const { return bin_; }
  GstStateChangeReturn set(GstState state) const { return gst_element_set_state(bin_, state); }

  /// The bin keeps it alive.
  GstElement* element(const char* name) const {
    GstElement* found = gst_bin_get_by_name(GST_BIN(bin_), name);
    gst_object_unref(found);
    return found;
  }

  const std::atomic<int>& count_frames_at(const char* pad_name) {
    const auto count = [](GstPad*, GstPadProbeInfo*, gpointer frames) {
      ++*static_cast<std::atomic<int>*>(frames);
      return GST_PAD_PROBE_OK;
    };
    GstPad* pad = gst_element_get_static_pad(element("it"), pad_name);
    gst_pad_add_probe(pad, GST_PAD_PROBE_TYPE_BUFFER, count, &frames_, nullptr);
    gst_object_unref(pad);
    return frames_;
  }

  Sample pull() const {
    return {gst_app_sink_try_pull_sample(GST_APP_SINK(element("sink")), kPatience),
            gst_sample_unref};
  }

  std::vector<Sample> pull_all() const {
    std::vector<Sample> samples;
    while (Sample sample = pull()) samples.push_back(std::move(sample));
    EXPECT_TRUE(gst_app_sink_is_eos(GST_APP_SINK(element("sink"))));
    return samples;
  }

  /// "EOS", or the text of the first error.
  std::string end() const {
    GstMessage* message = gst_bus_timed_pop_filtered(
        GST_ELEMENT_BUS(bin_), kPatience,
        static_cast<GstMessageType>(GST_MESSAGE_EOS | GST_MESSAGE_ERROR));
    if (message == nullptr) return "a hang";
    std::string text = "EOS";
    if (GST_MESSAGE_TYPE(message) == GST_MESSAGE_ERROR) {
      GError* error = nullptr;
      gst_message_parse_error(message, &error, nullptr);
      text = error->message;
      g_error_free(error);
    }
    gst_message_unref(message);
    return text;
  }

 private:
  GstElement* bin_;
  std::atomic<int> frames_ = 0;
};

std::string snow(int frames, const std::string& more = "") {
  return "videotestsrc pattern=snow foreground-color=0xFFF08020 num-buffers=" +
         std::to_string(frames) + " " + more;
}

std::string model(const char* file = kModel) { return std::string("model=\"") + file + "\" "; }

GstBuffer* buffer_of(const Sample& sample) { return gst_sample_get_buffer(sample.get()); }

const GstTensor& first_tensor(const Sample& sample) {
  return *gst_tensor_meta_get(gst_buffer_get_tensor_meta(buffer_of(sample)), 0);
}

std::vector<float> attached_values(const Sample& sample) {
  GstBuffer* data = first_tensor(sample).data;
  std::vector<float> values(gst_buffer_get_size(data) / sizeof(float));
  gst_buffer_extract(data, 0, values.data(), gst_buffer_get_size(data));
  return values;
}

/// Checks the metadata against a run on the sample's own pixels, which are converted here.
void expect_own_outputs(const Sample& sample, Runner& runner, float mean = 0, float deviation = 1) {
  GstVideoInfo format;
  GstVideoFrame video;
  ASSERT_TRUE(gst_video_info_from_caps(&format, gst_sample_get_caps(sample.get())));
  ASSERT_TRUE(gst_video_frame_map(&video, &format, buffer_of(sample), GST_MAP_READ));
  const Tensor input(DType::kFloat32, {1, 3, format.height, format.width});
  for (int i = 0; i < static_cast<int>(input.size()); ++i) {
    const int x = i % format.width;
    const int y = i / format.width % format.height;
    const int channel = i / format.width / format.height;
    const float byte =
        static_cast<uint8_t*>(video.data[0])[y * video.info.stride[0] + 3 * x + channel];
    input.data<float>()[i] = (byte / 255 - mean) / deviation;
  }
  gst_video_frame_unmap(&video);

  const Tensor expected =
      runner.run({{runner.input_names().front(), input}}).at(runner.output_names().front());
  const GstTensor& tensor = first_tensor(sample);
  EXPECT_EQ(tensor.data_type, GST_TENSOR_DATA_TYPE_FLOAT32);
  EXPECT_EQ(Shape(tensor.dims, tensor.dims + tensor.num_dims), expected.shape());
  const std::vector<float> values = attached_values(sample);
  ASSERT_EQ(values.size(), expected.size());
  for (size_t i = 0; i < values.size(); ++i)
    ASSERT_NEAR(values[i], expected.data<float>()[i], 1e-4);
}

TEST(Element, GivesEveryFrameInOrderWithItsOwnOutputs) {
  const Pipeline pipeline(snow(100), model() + "mean=0.4 std=0.2,0.2,0.2");
  pipeline.set(GST_STATE_PLAYING);
  const std::vector<Sample> samples = pipeline.pull_all();

  ASSERT_EQ(samples.size(), 100U);
  Runner runner(kModel);
  std::set<std::vector<float>> distinct;
  for (size_t i = 0; i < samples.size(); ++i) {
    EXPECT_EQ(GST_BUFFER_OFFSET(buffer_of(samples[i])), i);
    expect_own_outputs(samples[i], runner, 0.4F, 0.2F);
    distinct.insert(attached_values(samples[i]));
  }
  EXPECT_EQ(distinct.size(), 100U);
  EXPECT_STREQ(g_quark_to_string(first_tensor(samples[0]).id), "y");
}

TEST(Element, TakesBlueFirstAndOtherIdsIfAsked) {
  const Pipeline pipeline(snow(1), model() + "bgr=true tensor-ids=scores");
  pipeline.set(GST_STATE_PLAYING);
  const Sample sample = pipeline.pull();
  ASSERT_TRUE(sample);
  EXPECT_STREQ(gst_structure_get_string(
                   gst_caps_get_structure(gst_sample_get_caps(sample.get()), 0), "format"),
               "BGR");
  EXPECT_STREQ(g_quark_to_string(first_tensor(sample).id), "scores");
}

TEST(Element, FollowsAChangeOfSizeAndRowsThatArePadded) {
  const std::string sources = snow(20) + " ! video/x-raw,width=33,height=18 ! both. " + snow(20) +
                              " ! video/x-raw,width=22,height=26 ! both. concat name=both";
  const Pipeline pipeline(sources, model(kOpenModel));
  pipeline.set(GST_STATE_PLAYING);
  const std::vector<Sample> samples = pipeline.pull_all();

  ASSERT_EQ(samples.size(), 40U);
  Runner runner(kOpenModel);
  for (const Sample& sample : samples) expect_own_outputs(sample, runner);
}

TEST(Element, TakesSeveralFramesWhileDownstreamIsBusyButNoMoreThanItsLimit) {
  Pipeline pipeline(snow(1000), model());
  const std::atomic<int>& entered = pipeline.count_frames_at("sink");

  // One frame is held by the paused sink, and one waits at the element's door.
  const int expected = 2 * Runner(kModel).capacity() + 2;
  pipeline.set(GST_STATE_PAUSED);
  for (int ms = 0; ms < 60'000 && entered < expected; ++ms) g_usleep(1000);
  g_usleep(100'000);
  EXPECT_EQ(entered, expected);
}

TEST(Element, DiscardsTheFramesInFlightOnASeek) {
  const Pipeline pipeline(snow(-1), model());
  Runner runner(kModel);
  pipeline.set(GST_STATE_PLAYING);
  ASSERT_TRUE(pipeline.pull());

  for (const GstClockTime seconds : {50, 7, 300, 0, 20, 1, 90, 4}) {
    ASSERT_TRUE(gst_element_seek_simple(pipeline.bin(), GST_FORMAT_TIME, GST_SEEK_FLAG_FLUSH,
                                        seconds * GST_SECOND));
    for (int frame = 0; frame < 3; ++frame) {
      const Sample sample = pipeline.pull();
      ASSERT_TRUE(sample);
      EXPECT_EQ(GST_BUFFER_PTS(buffer_of(sample)), seconds * GST_SECOND + frame * GST_SECOND / 30);
      expect_own_outputs(sample, runner);
    }
  }
}

TEST(Element, PlaysAgainAfterItsEndAndAfterAStop) {
  Pipeline pipeline(snow(10), model(), "fakesink");
  const std::atomic<int>& left = pipeline.count_frames_at("src");
  for (int round = 0; round < 5; ++round) {
    const int before = left;
    pipeline.set(GST_STATE_PLAYING);
    ASSERT_EQ(pipeline.end(), "EOS");
    EXPECT_EQ(left - before, 10);

    pipeline.set(GST_STATE_READY);
    pipeline.set(GST_STATE_PLAYING);
    pipeline.set(GST_STATE_READY);
    EXPECT_EQ(gst_bus_pop_filtered(GST_ELEMENT_BUS(pipeline.bin()), GST_MESSAGE_ERROR), nullptr);
  }
}

GstClockTime least_latency(GstElement* element) {
  GstQuery* query = gst_query_new_latency();
  gboolean is_live = FALSE;
  GstClockTime least = 0;
  EXPECT_TRUE(gst_element_query(element, query));
  gst_query_parse_latency(query, &is_live, &least, nullptr);
  gst_query_unref(query);
  EXPECT_TRUE(is_live);
  return least;
}

TEST(Element, AddsItsLatencyToThatOfALiveSource) {
  const Pipeline pipeline(snow(10, "name=camera is-live=true"), model(), "appsink name=sink");
  EXPECT_EQ(pipeline.set(GST_STATE_PAUSED), GST_STATE_CHANGE_NO_PREROLL);
  pipeline.set(GST_STATE_PLAYING);
  EXPECT_EQ(pipeline.pull_all().size(), 10U);
  EXPECT_GT(least_latency(pipeline.element("it")), least_latency(pipeline.element("camera")));
}

TEST(Element, DropsFramesInPlaceOfWaitingIfAsked) {
  const Pipeline pipeline(snow(200), model() + "drop=true");
  const int held = 2 * Runner(kModel).capacity() + 1;
  guint64 dropped = 0;
  pipeline.set(GST_STATE_PAUSED);
  for (int ms = 0; ms < 60'000 && static_cast<int>(dropped) < 200 - held; ++ms) {
    g_usleep(1000);
    g_object_get(pipeline.element("it"), "dropped", &dropped, nullptr);
  }

  pipeline.set(GST_STATE_PLAYING);
  const std::vector<Sample> samples = pipeline.pull_all();
  g_object_get(pipeline.element("it"), "dropped", &dropped, nullptr);
  EXPECT_GE(static_cast<int>(dropped), 200 - held);
  EXPECT_EQ(samples.size() + dropped, 200U);
  Runner runner(kModel);
  for (const Sample& sample : samples) expect_own_outputs(sample, runner);
}

TEST(Element, NamesWhatIsWrongWithItsProperties) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "'model' must name"},
      {"model=absent.onnx", "absent.onnx"},
      {model() + "plan=absent.json", "absent.json"},
      {model() + "mean=0.5;0.5", "mean takes numbers"},
      {model() + "std=1,2", "one for each of the 3 channels"},
      {model() + "tensor-ids=a,b", "one id for each"},
      {model(DATA "/awkward-models/scalar-tensors/model.onnx"), "input"}};
  for (const auto& [properties, words] : cases) {
    const Pipeline pipeline(snow(1), properties);
    EXPECT_EQ(pipeline.set(GST_STATE_PLAYING), GST_STATE_CHANGE_FAILURE);
    const std::string error = pipeline.end();
    EXPECT_NE(error.find(words), std::string::npos) << error;
  }
}

TEST(Element, EndsWithAnErrorIfNothingFollowsItOrTheSizeIsWrong) {
  for (const int frames : {1, 1000}) {
    const Pipeline unlinked(snow(frames), model(), "");
    unlinked.set(GST_STATE_PLAYING);
    EXPECT_EQ(unlinked.end(), "Internal data stream error.");
  }
  const Pipeline too_wide(snow(5) + " ! video/x-raw,width=99", model());
  too_wide.set(GST_STATE_PLAYING);
  EXPECT_EQ(too_wide.end(), "Internal data stream error.");
}

}  // namespace
}  // namespace parapipe
