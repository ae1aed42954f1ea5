// Sees only the public headers and the shared library.
#include <gtest/gtest.h>
#include <parapipe/error.h>
#include <parapipe/runner.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <sstream>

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

TEST(Library, RunningLoadsNoSolver) {
  const Runner runner = open_runner();
  std::stringstream loaded;
  loaded << std::ifstream("/proc/self/maps").rdbuf();
  EXPECT_NE(loaded.str().find("libparapipe_runner"), std::string::npos);
  EXPECT_EQ(loaded.str().find("libhighs"), std::string::npos);
}

}  // namespace
}  // namespace parapipe
