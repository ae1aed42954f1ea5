// Sees only the public headers and the shared library.
#include <gtest/gtest.h>
#include <parapipe/deployment.h>
#include <parapipe/error.h>
#include <parapipe/runner.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <fstream>
#include <sstream>
#include <stdexcept>

namespace parapipe {
namespace {

Runner open_runner() {
  const auto plan =
      std::filesystem::temp_directory_path() / ("parapipe-" + std::to_string(::getpid()));
  const std::string cpu = "cpu" + std::to_string(::sched_getcpu());
  std::ofstream(plan) << R"({"format": "parapipe-plan", "version": 1, "lanes": [{"stages": [
      {"tasks": [{"processor": ")"
                      << cpu << R"(", "operators": ["stem", "left"]}]},
      {"tasks": [{"processor": ")"
                      << cpu << R"(", "operators": ["right", "join", "pool"]}]}]}]})";
  Runner runner(DATA "/formats/v1/model.onnx", plan);
  std::filesystem::remove(plan);
  return runner;
}

std::vector<float> values(const Tensor& tensor) {
  return {tensor.data<float>(), tensor.data<float>() + tensor.size()};
}

TEST(Library, RunsTheStreamsOfADeploymentAndCountsTheirFrames) {
  Deployment chip(DATA "/formats/v1/cameras.deployment.json", {.cores = {::sched_getcpu()}});
  EXPECT_EQ(chip.stream_names(), (std::vector<std::string>{"camera", "follower", "rest"}));
  EXPECT_THROW(chip["absent"], InputError);

  std::vector<float> picture(3 * 16 * 16, 1);
  const Frame frame = {{"x", Tensor::borrow(DType::kFloat32, {1, 3, 16, 16}, picture.data())}};
  const std::vector<float> expected = values(open_runner().run(frame).at("y"));
  for (const char* stream : {"camera", "rest", "rest"}) {
    EXPECT_EQ(values(chip[stream].run(frame).at("y")), expected);
  }

  chip.close();
  EXPECT_THROW(chip["camera"].run(frame), InputError);
  EXPECT_EQ(chip.stats().at(0).frames, 1);
  EXPECT_NE(prometheus_text(chip.stats()).find("parapipe_frames_total{stream=\"rest\"} 2\n"),
            std::string::npos);
}

TEST(Library, ReadsAndWritesTheCallersOwnBuffers) {
  Runner runner = open_runner();
  std::vector<float> picture(3 * 16 * 16, 1);
  std::vector<float> scores(64, -1);
  const Frame frame = {
      {"x", Tensor::borrow(DType::kFloat32, runner.input_shape("x"), picture.data())}};
  const Frame into = {{"y", Tensor::borrow(DType::kFloat32, {1, 64, 1, 1}, scores.data())}};
  EXPECT_EQ(runner.run(frame, into).at("y").data(), scores.data());
  const std::vector<float> first = scores;
  EXPECT_EQ(values(runner.run(frame).at("y")), first);

  std::ranges::fill(picture, 2);
  for (int i = 0; i < 4; ++i) EXPECT_NE(values(runner.run(frame).at("y")), first);
  EXPECT_EQ(scores, first);
  EXPECT_THROW(runner.run(frame, {{"y", Tensor(DType::kFloat32, {1, 63, 1, 1})}}), RunError);
  EXPECT_THROW(runner.run(frame, {{"z", into.at("y")}}), InputError);
}

TEST(Library, GivesResultsInOrderWithTheirTags) {
  Runner runner = open_runner();
  std::vector<float> picture(3 * 16 * 16, 1);
  const Frame frame = {{"x", Tensor::borrow(DType::kFloat32, {1, 3, 16, 16}, picture.data())}};
  for (const uint64_t tag : {7, 3, 5}) runner.submit(frame, tag);
  runner.finish();
  EXPECT_THROW(runner.submit(frame), InputError);
  for (const uint64_t tag : {7, 3, 5}) {
    const Result result = runner.take().value();
    EXPECT_EQ(result.tag, tag);
    EXPECT_EQ(result.status, Result::Status::kDone);
  }
  EXPECT_FALSE(runner.take());
}

Frame picture_of(float value) {
  const Tensor picture(DType::kFloat32, {1, 3, 16, 16});
  std::fill_n(picture.data<float>(), picture.size(), value);
  return {{"x", picture}};
}

TEST(Library, DescribesItsInputs) {
  const std::vector<TensorInfo> inputs = open_runner().inputs();
  ASSERT_EQ(inputs.size(), 1U);
  EXPECT_EQ(inputs[0].name, "x");
  EXPECT_EQ(dtype_name(inputs[0].type), "float32");
  EXPECT_EQ(inputs[0].shape, (Shape{1, 3, 16, 16}));
  EXPECT_EQ(inputs[0].axis_names, std::vector<std::string>(4));
}

TEST(Library, ACloneHasItsOwnElements) {
  std::vector<float> elements = {1, 2};
  const Tensor clone = Tensor::borrow(DType::kFloat32, {2}, elements.data()).clone();
  elements[0] = 9;
  EXPECT_EQ(values(clone), (std::vector<float>{1, 2}));
}

TEST(Library, MapsAnEndlessSourceInOrder) {
  Runner runner = open_runner();
  std::atomic<int> next_value = 0;
  Runner::OrderedOutputs outputs =
      runner.map([&] { return picture_of(static_cast<float>(next_value++)); });
  for (int i = 0; i < 20; ++i) {
    const Frame mapped = outputs.next().value();
    const Frame alone = runner.run(picture_of(static_cast<float>(i)));
    EXPECT_EQ(values(mapped.at("y")), values(alone.at("y")));
  }
  EXPECT_LT(next_value, 30);
}

TEST(Library, AForkedChildUsesAndDestroysItsParentsRunner) {
  std::optional<Runner> runner = open_runner();
  const std::vector<float> expected = values(runner->run(picture_of(1)).at("y"));

  const pid_t child = ::fork();
  if (child == 0) {
    const bool is_right = values(runner->run(picture_of(1)).at("y")) == expected;
    runner.reset();
    ::_exit(is_right ? 0 : 1);
  }
  int status = -1;
  ::waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(values(runner->run(picture_of(1)).at("y")), expected);
}

TEST(Library, AWaitCheckCanGiveUpAndTheRunnerGoesOn) {
  Runner runner = open_runner();
  bool gives_up = true;
  runner.set_wait_check([&] {
    if (gives_up) throw std::domain_error("gave up");
  });
  // Nothing has been submitted, so this would wait for ever.
  EXPECT_THROW(runner.take(), std::domain_error);

  gives_up = false;
  runner.submit(picture_of(1), 7);
  EXPECT_EQ(runner.take().value().tag, 7U);
}

// A program written for the release may take these addresses, which an overload would prevent.
static_assert(requires {
  &Runner::run;
  &Runner::submit;
  &Runner::take;
});

TEST(Library, RunningLoadsNoSolver) {
  const Runner runner = open_runner();
  std::stringstream loaded;
  loaded << std::ifstream("/proc/self/maps").rdbuf();
  EXPECT_NE(loaded.str().find("libparapipe_runner"), std::string::npos);
  EXPECT_EQ(loaded.str().find("libhighs"), std::string::npos);
}

}  // namespace
}  // namespace parapipe
