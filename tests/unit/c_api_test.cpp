// The C API, and the timed waits of C++ that it is built on.
#include <gtest/gtest.h>
#include <parapipe/c_api.h>
#include <parapipe/error.h>
#include <parapipe/runner.h>
#include <sched.h>
#include <unistd.h>

#include <array>
#include <fstream>
#include <future>
#include <numeric>

namespace parapipe {
namespace {

using namespace std::chrono_literals;

constexpr const char* kModule = DATA "/formats/v1/model.onnx";

// Programs in other languages declare these for themselves.
static_assert(sizeof(parapipe_array) == 48 && offsetof(parapipe_array, type) == 8 &&
              offsetof(parapipe_array, shape) == 24 && offsetof(parapipe_array, bytes) == 40);
static_assert(sizeof(parapipe_code) == 4 && PARAPIPE_TIMED_OUT == 3 && PARAPIPE_END == 5);

bool error_has(const std::string& words) {
  return std::string(parapipe_last_error()).find(words) != std::string::npos;
}

class CApi : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(parapipe_runner_open(kModule, nullptr, nullptr, 0, &runner), PARAPIPE_SUCCESS);
    std::iota(pixels.begin(), pixels.end(), 0.0F);
    input = *parapipe_inputs(runner, nullptr);
    input.data = pixels.data();

    const Frame frame = {{"x", Tensor::borrow(DType::kFloat32, {1, 3, 16, 16}, pixels.data())}};
    const Tensor y = Runner(kModule).run(frame).at("y");
    expected.assign(y.data<float>(), y.data<float>() + y.size());
  }
  void TearDown() override { parapipe_runner_close(runner); }

  static std::vector<float> values_in(const parapipe_result* result) {
    const parapipe_array& output = *parapipe_result_outputs(result, nullptr);
    const auto* first = static_cast<const float*>(output.data);
    const size_t count = output.bytes / sizeof(float);
    return {first, first + count};
  }

  parapipe_runner* runner = nullptr;
  std::array<float, 3 * 16 * 16> pixels{};
  parapipe_array input{};
  std::vector<float> expected;
};

TEST_F(CApi, WritesIntoTheCallersBuffer) {
  size_t count = 0;
  parapipe_array into = *parapipe_outputs(runner, &count);
  EXPECT_EQ(count, 1U);
  EXPECT_STREQ(into.name, "y");
  std::vector<float> scores(into.bytes / sizeof(float));
  into.data = scores.data();

  ASSERT_EQ(parapipe_run(runner, &input, 1, &into, 1, nullptr), PARAPIPE_SUCCESS);
  EXPECT_EQ(scores, expected);
  const char* metrics = nullptr;
  ASSERT_EQ(parapipe_metrics(runner, &metrics), PARAPIPE_SUCCESS);
  EXPECT_NE(std::string(metrics).find("frames_total{stream=\"model\"} 1\n"), std::string::npos);
}

TEST_F(CApi, GivesResultsInOrderThatOutlastTheRunner) {
  parapipe_result* none = nullptr;
  EXPECT_EQ(parapipe_take(runner, 0, &none), PARAPIPE_TIMED_OUT);
  EXPECT_EQ(parapipe_take(runner, 5, &none), PARAPIPE_TIMED_OUT);
  EXPECT_TRUE(error_has("5 ms"));

  std::array<parapipe_result*, 10> results{};
  for (uint64_t tag = 0; tag < results.size(); ++tag) {
    ASSERT_EQ(parapipe_submit(runner, &input, 1, nullptr, 0, tag, PARAPIPE_FOREVER),
              PARAPIPE_SUCCESS);
  }
  EXPECT_EQ(parapipe_finish(runner), PARAPIPE_SUCCESS);
  for (parapipe_result*& result : results) {
    ASSERT_EQ(parapipe_take(runner, PARAPIPE_FOREVER, &result), PARAPIPE_SUCCESS);
  }
  EXPECT_EQ(parapipe_take(runner, PARAPIPE_FOREVER, &none), PARAPIPE_END);
  parapipe_runner_close(std::exchange(runner, nullptr));

  for (uint64_t tag = 0; parapipe_result* result : results) {
    EXPECT_EQ(parapipe_result_code(result), PARAPIPE_SUCCESS);
    EXPECT_EQ(parapipe_result_tag(result), tag++);
    EXPECT_STREQ(parapipe_result_outputs(result, nullptr)->name, "y");
    EXPECT_EQ(values_in(result), expected);
    parapipe_result_free(result);
  }
}

TEST_F(CApi, NamesEachMistakeInAFrame) {
  const auto refuses = [&](void (*spoil)(parapipe_array&), const char* words) {
    parapipe_array bad = input;
    spoil(bad);
    return parapipe_run(runner, &bad, 1, nullptr, 0, nullptr) == PARAPIPE_INPUT_ERROR &&
           error_has(words);
  };
  EXPECT_TRUE(refuses([](parapipe_array& array) { array.bytes -= 4; }, "takes 3072"));
  EXPECT_TRUE(refuses([](parapipe_array& array) { array.data = nullptr; }, "data is NULL"));
  EXPECT_TRUE(refuses([](parapipe_array& array) { array.shape = nullptr; }, "shape is NULL"));
  EXPECT_TRUE(refuses([](parapipe_array& array) { array.name = nullptr; }, "name is NULL"));
  EXPECT_TRUE(refuses([](parapipe_array& array) { array.name = "picture"; }, "'x'"));
  EXPECT_TRUE(refuses([](parapipe_array& array) { array.type = 6; }, "int32"));
  EXPECT_TRUE(refuses([](parapipe_array& array) { array.type = 999; }, "999"));
  EXPECT_TRUE(refuses([](parapipe_array& array) { array.rank = 1000; }, "rank"));
  EXPECT_EQ(parapipe_run(nullptr, &input, 1, nullptr, 0, nullptr), PARAPIPE_INPUT_ERROR);

  // An error is its thread's own.
  EXPECT_EQ(std::async(std::launch::async, [] { return std::string(parapipe_last_error()); }).get(),
            "");
  EXPECT_EQ(parapipe_run(runner, &input, 1, nullptr, 0, nullptr), PARAPIPE_SUCCESS);
}

TEST_F(CApi, NamesEachMistakeInOpening) {
  const auto refuses = [&](const char* model, parapipe_option option, const char* words) {
    parapipe_runner* opened = runner;
    const parapipe_code code = parapipe_runner_open(model, nullptr, &option, 1, &opened);
    return code == PARAPIPE_INPUT_ERROR && opened == nullptr && error_has(words);
  };
  EXPECT_TRUE(refuses("absent.onnx", {"when_full", "drop"}, "absent.onnx"));
  EXPECT_TRUE(refuses(nullptr, {"when_full", "drop"}, "model is NULL"));
  EXPECT_TRUE(refuses(kModule, {"when_ful", "drop"}, "did you mean 'when_full'"));
  EXPECT_TRUE(refuses(kModule, {"when_full", "skip"}, "'skip'"));
  EXPECT_TRUE(refuses(kModule, {"cores", "big"}, "'big'"));
  EXPECT_TRUE(refuses(kModule, {"cores", "999"}, "CPU 999"));
}

TEST_F(CApi, RunsTheStreamsOfADeployment) {
  const std::string cpu = std::to_string(::sched_getcpu());
  const parapipe_option cores = {"cores", cpu.c_str()};
  parapipe_deployment* chip = nullptr;
  ASSERT_EQ(parapipe_deployment_open(DATA "/formats/v1/cameras.deployment.json", &cores, 1, &chip),
            PARAPIPE_SUCCESS);
  EXPECT_STREQ(parapipe_stream_name(chip, 2), "rest");
  EXPECT_EQ(parapipe_stream_name(chip, 3), nullptr);

  parapipe_runner* stream = nullptr;
  EXPECT_EQ(parapipe_stream(chip, "camra", &stream), PARAPIPE_INPUT_ERROR);
  for (const char* name : {"camera", "rest"}) {
    parapipe_result* result = nullptr;
    ASSERT_EQ(parapipe_stream(chip, name, &stream), PARAPIPE_SUCCESS);
    ASSERT_EQ(parapipe_run(stream, &input, 1, nullptr, 0, &result), PARAPIPE_SUCCESS);
    EXPECT_NEAR(values_in(result)[5], expected[5], 1e-4 * std::abs(expected[5]));
    parapipe_result_free(result);

    parapipe_runner_close(stream);
    EXPECT_EQ(parapipe_run(stream, &input, 1, nullptr, 0, nullptr), PARAPIPE_INPUT_ERROR);
  }
  parapipe_deployment_close(chip);
}

TEST(TimedWaits, EndWhileADeviceHangsAndLoseNothing) {
  std::promise<void> release;
  const std::shared_future<void> released = release.get_future();
  const auto device = std::make_shared<Device>(
      Device{"npu", "npu", [&](std::string_view) {
               return [&](const Frame& /*inputs*/, const Frame& /*outputs*/) { released.wait(); };
             }});
  const auto plan =
      std::filesystem::temp_directory_path() / ("parapipe-npu-" + std::to_string(::getpid()));
  std::ofstream(plan)
      << R"({"format": "parapipe-plan", "version": 1, "lanes": [{"stages": [{"tasks":
      [{"processor": "npu", "operators": ["stem", "left", "right", "join", "pool"]}]}]}]})";
  Runner runner(kModule, plan, {}, {device});
  std::filesystem::remove(plan);

  const Frame frame = {{"x", Tensor(DType::kFloat32, {1, 3, 16, 16})}};
  EXPECT_THROW(runner.run_for(5ms, frame), TimeoutError);
  uint64_t submitted = 0;
  EXPECT_THROW(for (; submitted < 100; ++submitted) runner.submit_for(0ms, frame, submitted),
               TimeoutError);
  EXPECT_GT(submitted, 0U);
  EXPECT_THROW(runner.submit_for(5ms, frame), TimeoutError);
  EXPECT_THROW(runner.run_for(5ms, frame), TimeoutError);
  EXPECT_THROW(runner.take_for(70ms), TimeoutError);

  release.set_value();
  runner.finish();
  for (uint64_t tag = 0; tag < submitted; ++tag) EXPECT_EQ(runner.take_for(1h).value().tag, tag);
  EXPECT_FALSE(runner.take_for(0ms));
}

}  // namespace
}  // namespace parapipe
