// Running a plan. A program that uses only this can link parapipe::runner, which has no solver.
#pragma once

#include <parapipe/device.h>
#include <parapipe/stats.h>
#include <parapipe/tensor.h>

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace parapipe {

/// What submit() does when frames come faster than the plan takes them.
enum class WhenFull {
  kBlock,
  /// One frame waits for a lane, and a newer one takes its place. Outputs that have waited 0.1 s to
  /// be taken give way to newer ones too. The frames of run() and map() are never dropped.
  kDropOldest,
};

struct RunnerOptions {
  /// A SoC file, for a plan that uses its names, plugins or options.
  std::filesystem::path soc;
  /// ONNX Runtime's shared library. Leave it empty for the default.
  std::filesystem::path ort_library;
  WhenFull when_full = WhenFull::kBlock;
};

/// What became of one submitted frame.
struct Result {
  enum class Status { kDone, kFailed, kDropped };
  Status status = Status::kDone;
  /// The tag that the frame was submitted with.
  uint64_t tag = 0;
  /// Empty unless the status is kDone.
  Frame outputs;
  /// Says what happened, unless the status is kDone.
  std::string error;
};

/// What a model declares about one of its tensors.
struct TensorInfo {
  std::string name;
  DType type = DType::kFloat32;
  /// A size that the model leaves open is -1.
  Shape shape;
  /// For each axis, the model's name for its size, such as "batch". It is empty if there is none.
  std::vector<std::string> axis_names;
};

/// What a model's file says about the model.
struct ModelMetadata {
  std::string producer_name;
  std::string domain;
  std::string description;
  std::string graph_name;
  std::string graph_description;
  int64_t version = 0;
  /// The file's own keys and values, such as the names of classes.
  std::map<std::string, std::string> custom;
};

/// Takes any duration, such as std::chrono::milliseconds(5). With 0, a call does not wait at all.
using Timeout = std::chrono::duration<double, std::milli>;

/// The folder in the user's cache where `parapipe tune MODEL` has left plans for this model,
/// machine and devices. It is empty if there is none. Throws InputError if the model cannot be
/// read.
std::filesystem::path tuned_plans(const std::filesystem::path& model, const Devices& devices = {});

/// A model, compiled for a plan, with a pinned worker for each unit. Any thread may call any
/// method. A bad file or frame throws InputError.
///
/// Inputs are not copied, so they must not change until the frame's result has been returned. An
/// output that `into` has is written straight there, and must have the right type and shape. The
/// other outputs are allocated. A frame may also feed the inputs that the model gives defaults.
///
/// In place of a plan, it takes a folder that `tune` has written. One frame at a time then gets the
/// plan for latency, and a backlog the plan for throughput. If a processor stays much slower than
/// it was measured, the runner moves to a plan that needs it less.
///
/// With no plan, or an empty path for one, it takes the folder that tuned_plans() finds. If there
/// is none, it runs the uncut model on all cores, which the word "uncut" in place of a plan asks
/// for too.
///
/// A forked child can go on using the runner, if the plan uses only CPU cores through ONNX Runtime
/// or OpenVINO. It gets workers of its own, and none of its parent's frames.
class Runner {
 public:
  class OrderedOutputs;

  explicit Runner(const std::filesystem::path& model);
  Runner(const std::filesystem::path& model, const std::filesystem::path& plan,
         const RunnerOptions& options = {});
  /// For a plan that uses devices which the program attaches.
  Runner(const std::filesystem::path& model, const std::filesystem::path& plan,
         const RunnerOptions& options, const Devices& devices);
  /// Also moves the plan to the CPUs of these numbers, which must be of the same kinds as its own.
  Runner(const std::filesystem::path& model, const std::filesystem::path& plan,
         const RunnerOptions& options, const Devices& devices, const std::vector<int>& cores);
  Runner(Runner&&) noexcept;
  Runner& operator=(Runner&&) noexcept;
  ~Runner();

  /// The inputs that every frame must have, in the model's order.
  std::vector<TensorInfo> inputs() const;
  /// A size is -1 if it may differ between frames. An output of unknown rank has no sizes.
  std::vector<TensorInfo> outputs() const;
  ModelMetadata metadata() const;
  /// How many frames it can work on at once. It takes at least as many to keep its processors busy.
  int capacity() const;
  std::vector<std::string> input_names() const;
  std::vector<std::string> output_names() const;
  /// A size that the model leaves open is -1.
  Shape input_shape(const std::string& name) const;

  /// Runs one frame and waits for it. Throws RunError if it fails.
  Frame run(Frame frame, Frame into = {});

  /// Runs the frames that `source` gives, until it gives nothing, and keeps the pipeline full. A
  /// thread of the returned object calls `source`, which may therefore wait for a camera. The
  /// runner must outlive that object, whose destructor waits for a call that has begun.
  OrderedOutputs map(std::function<std::optional<Frame>()> source);

  /// Starts a frame, whose result take() will return. If the plan is full, or 1,024 results wait to
  /// be taken, it blocks or drops a frame, as RunnerOptions::when_full says.
  void submit(Frame frame, uint64_t tag = 0, Frame into = {});

  /// Waits for the result of the oldest submitted frame, or for a frame to be submitted. Returns
  /// nothing once finish() or close() has been called and every result has been taken.
  std::optional<Result> take();

  /// These do what run(), submit() and take() do, but throw TimeoutError if they have to wait for
  /// longer than `timeout`. They then leave things as set_wait_check() describes.
  Frame run_for(Timeout timeout, Frame frame, Frame into = {});
  void submit_for(Timeout timeout, Frame frame, uint64_t tag = 0, Frame into = {});
  std::optional<Result> take_for(Timeout timeout);

  /// Says that no more frames will be submitted.
  void finish();
  /// How many of the results taken so far were those of dropped frames.
  uint64_t dropped() const;

  /// It may be called at any time, also after close(). A forked child counts from nothing.
  Stats stats() const;

  /// Makes every wait interruptible. A thread that waits in this runner calls `check` about every
  /// 50 ms, and `check` may throw to give that call up. Set it before threads share the runner.
  ///
  /// A submit() that gives up has not submitted its frame, and a take() or next() keeps its result
  /// for the next call. A run() may have started its frame: the runner then holds the frame's
  /// tensors until it ends, so borrowed memory must stay valid until close().
  void set_wait_check(std::function<void()> check);

  /// Fails the frames that are not done, and lets go of its threads. Outputs stay valid.
  void close();

 private:
  friend class Deployment;
  struct Impl;
  explicit Runner(std::unique_ptr<Impl> impl);

  std::unique_ptr<Impl> impl_;
};

/// The outputs of Runner::map(), in the order of the frames. It asks its source for a frame only
/// when the pipeline has room, so the source may be endless. One thread may use it at a time.
class Runner::OrderedOutputs {
 public:
  OrderedOutputs(OrderedOutputs&&) noexcept;
  OrderedOutputs& operator=(OrderedOutputs&&) noexcept;
  ~OrderedOutputs();

  /// Waits for the next frame's outputs, and returns nothing after the last.
  ///
  /// A bad frame fails alone: it throws in its place, and the next call goes on with the frame
  /// after it. That is RunError if the engine failed, and InputError if the frame does not fit the
  /// model or the source threw that. Any other exception of the source ends the sequence.
  std::optional<Frame> next();

 private:
  friend class Runner;
  struct Impl;
  explicit OrderedOutputs(std::unique_ptr<Impl> impl);

  std::unique_ptr<Impl> impl_;
};

}  // namespace parapipe
