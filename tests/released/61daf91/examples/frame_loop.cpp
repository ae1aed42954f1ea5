// Tunes a model unless that has been done, then streams frames through the plan with the most
// frames a second. The model has one float32 input; a made-up camera fills it.
//
// Usage: frame_loop MODEL FOLDER
#include <parapipe/parapipe.h>

#include <algorithm>
#include <filesystem>
#include <future>
#include <iostream>

namespace {

constexpr int kFrames = 20;

void capture(parapipe::Runner& runner) {
  const std::string name = runner.input_names().front();
  parapipe::Shape shape = runner.input_shape(name);
  std::ranges::replace(shape, -1, 1);
  try {
    for (int number = 0; number < kFrames; ++number) {
      // Tensor::borrow() would use a buffer of the camera's instead.
      const parapipe::Tensor picture(parapipe::DType::kFloat32, shape);
      std::fill_n(picture.data<float>(), picture.size(), static_cast<float>(number) / kFrames);
      runner.submit({{name, picture}}, number);
    }
  } catch (const parapipe::Error&) {
    runner.finish();
    throw;
  }
  runner.finish();
}

void stream(const std::filesystem::path& model, const std::filesystem::path& folder) {
  if (!exists(folder / "throughput.json")) {
    for (const parapipe::TunedPlan& plan : parapipe::tune(model, folder, {.time_limit_s = 10})) {
      std::cout << plan.name << ": " << plan.latency_ms << " ms, " << plan.fps << " frames/s\n";
    }
  }
  parapipe::Runner runner(model, folder / "throughput.json");
  std::future<void> camera = std::async(std::launch::async, capture, std::ref(runner));
  while (const auto result = runner.take()) {
    if (result->status != parapipe::Result::Status::kDone) {
      std::cerr << "frame " << result->tag << ": " << result->error << '\n';
      continue;
    }
    const parapipe::Tensor& scores = result->outputs.begin()->second;
    const float* first = scores.data<float>();
    std::cout << "frame " << result->tag << ": class "
              << std::max_element(first, first + scores.size()) - first << '\n';
  }
  camera.get();
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: frame_loop MODEL FOLDER\n";
    return 2;
  }
  try {
    stream(argv[1], argv[2]);
  } catch (const parapipe::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
  return 0;
}
