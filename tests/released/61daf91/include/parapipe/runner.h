// Running a plan. A program that uses only this can link parapipe::runner, which has no solver.
#pragma once

#include <parapipe/tensor.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace parapipe {

/// What submit() does when frames come faster than the plan takes them.
enum class WhenFull {
  kBlock,
  /// One frame waits for a lane, and a newer one takes its place.
  kDropOldest,
};

struct RunnerOptions {
  /// A SoC file, for a plan that uses its names, plugins or options.
  std::filesystem::path soc;
  /// ONNX Runtime's shared library; empty for the default.
  std::filesystem::path ort_library;
  WhenFull when_full = WhenFull::kBlock;
};

/// What became of one submitted frame.
struct Result {
  enum class Status { kDone, kFailed, kDropped };
  Status status = Status::kDone;
  uint64_t tag = 0;
  /// Empty unless it is done.
  Frame outputs;
  std::string error;
};

/// A model, compiled for a plan, with a pinned worker for each unit. Any thread may call any
/// method. A bad file or frame throws InputError.
///
/// Inputs are read where they lie, until the frame's result is handed back. An output that `into`
/// has is written straight there, and must have its type and shape; the others are allocated.
class Runner {
 public:
  Runner(const std::filesystem::path& model, const std::filesystem::path& plan,
         const RunnerOptions& options = {});
  Runner(Runner&&) noexcept;
  Runner& operator=(Runner&&) noexcept;
  ~Runner();

  std::vector<std::string> input_names() const;
  std::vector<std::string> output_names() const;
  /// With -1 for each size that is open.
  Shape input_shape(const std::string& name) const;

  /// Runs one frame and waits for it. Throws RunError if it fails.
  Frame run(Frame frame, Frame into = {});

  /// Starts a frame. With 1,024 results that nobody has taken, it blocks, or drops the frame.
  void submit(Frame frame, uint64_t tag = 0, Frame into = {});
  /// Waits for the result of the oldest submitted frame, or for a frame to be submitted. Nothing
  /// once finish() or close() has been called and every result is taken.
  std::optional<Result> take();
  /// Says that no more frames will be submitted.
  void finish();
  uint64_t dropped() const;

  /// Fails the frames that are not done, and ends the workers. Outputs stay valid.
  void close();

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace parapipe
