// The run command, on raw frames. The source may be a live camera, so one thread reads frames as
// they come, while the calling thread writes the results.
#include <atomic>
#include <cstdio>
#include <future>

#include "api/commands/earlier_files.h"
#include "api/commands/running.h"
#include "base/dtype.h"
#include "base/npy.h"
#include "base/text.h"
#include "frames/piped_frames.h"
#include "report/runs.h"
#include "runtime/feed.h"

namespace parapipe {
namespace {

/// Submits frames from a thread of its own, until the source ends, an interrupt is requested or
/// the reader is destroyed. However it ends, it finishes the feed, so that take() returns.
class FrameReader {
 public:
  FrameReader(const Arguments& arguments, const BoundPlan& bound, Feed& feed)
      : feed_(feed),
        source_(arguments.input.path, bound.model, bound.origin.profiled_shapes,
                arguments.raw == "rgb24" ? std::optional(arguments.input.pixels) : std::nullopt,
                [this] { return must_stop_ || interrupt_requested(); }),
        reading_(std::async(std::launch::async, [this] { read(); })) {}
  FrameReader(const FrameReader&) = delete;
  FrameReader& operator=(const FrameReader&) = delete;

  /// The thread may be waiting for the source or for room in the feed, and this ends either wait.
  ~FrameReader() {
    if (!reading_.valid()) return;
    must_stop_ = true;
    feed_.close();
    reading_.wait();
  }

  /// Waits for the thread, warns of the frames that did not fit the model, and returns how many
  /// there were. Throws the error that ended the thread, if any.
  int join(const Progress& warn) {
    reading_.wait();
    for (const FailedFrame& frame : bad_) warn("frame {}: {}", frame.number, frame.error);
    reading_.get();
    return isize(bad_);
  }

 private:
  void read() {
    try {
      for (uint64_t number = 0; std::optional<Frame> frame = source_.read(); ++number) {
        try {
          feed_.submit(std::move(*frame), number);
        } catch (const InputError& error) {
          bad_.push_back({number, error.what()});
        }
      }
    } catch (...) {
      feed_.finish();
      throw;
    }
    feed_.finish();
  }

  Feed& feed_;
  std::atomic<bool> must_stop_ = false;
  PipedFrames source_;
  std::vector<FailedFrame> bad_;
  /// It is declared last because its thread uses the other fields as soon as it is made.
  std::future<void> reading_;
};

void write_to_standard_output(std::string_view bytes) {
  const bool is_written = std::fwrite(bytes.data(), 1, bytes.size(), stdout) == bytes.size();
  if (!is_written || std::fflush(stdout) != 0) fail("cannot write to standard output");
}

/// Writes each frame's outputs to a folder or to standard output, or nowhere without --output.
class ResultWriter {
 public:
  ResultWriter(const Arguments& arguments, std::vector<std::string> outputs)
      : destination_(arguments.output),
        outputs_(std::move(outputs)),
        earlier_(destination_ == "-" ? "" : destination_, ".npz") {
    // A live run may never reach its end, where the stale files are named.
    if (earlier_.count() > 0) {
      arguments.warn("warning: {} already has {}; those that this run does not replace are stale",
                     destination_.string(), counted(earlier_.count(), ".npz file"));
    }
  }

  void write(uint64_t number, const Frame& outputs) {
    if (destination_ == "-") {
      require_same_shapes(number, outputs);
      for (const std::string& name : outputs_) write_to_standard_output(bytes_of(outputs.at(name)));
    } else if (!destination_.empty()) {
      const Path file = destination_ / fmt::format("frame{:06}.npz", number);
      write_file(file, npz_content(outputs));
      earlier_.replace(file);
    }
  }

  const EarlierFiles& earlier() const { return earlier_; }

 private:
  /// Raw bytes have no boundaries, so their reader can only count on every frame being alike.
  void require_same_shapes(uint64_t number, const Frame& outputs) {
    for (const auto& [name, tensor] : outputs) {
      const Shape& first = first_shapes_.emplace(name, tensor.shape()).first->second;
      if (tensor.shape() == first) continue;
      refuse(
          "output '{}' was {}, and is {} in frame {}. Raw bytes cannot show where frames of "
          "different sizes end, so give --output a folder",
          name, shape_text(first), shape_text(tensor.shape()), number);
    }
  }

  Path destination_;
  std::vector<std::string> outputs_;
  EarlierFiles earlier_;
  std::map<std::string, Shape> first_shapes_;
};

}  // namespace

commands::Report run_raw_frames(const RunRequest& request) {
  const Arguments& arguments = request.arguments;
  if (arguments.input.path.empty()) {
    refuse("--raw needs --input: a file, a pipe, or - for standard input");
  }
  const bool writes_files = !arguments.output.empty() && arguments.output != "-";
  if (writes_files) require_writable_folder(arguments.output);

  TraceRecorder trace(request);
  const BoundPlan bound = request.bind();
  const std::unique_ptr<Pipeline> pipeline = start(bound, arguments.platform);
  const std::unique_ptr<ClockHold> hold = request.see_to_clocks(bound);

  Feed feed(*pipeline, arguments.drop ? WhenFull::kDropOldest : WhenFull::kBlock);
  FrameReader reader(arguments, bound, feed);
  ResultWriter writer(arguments, pipeline->outputs());

  RawRunResult result;
  while (const std::optional<Feed::Tagged> taken = feed.take()) {
    const Outcome& outcome = taken->outcome;
    ++result.frames;
    trace.add(outcome.runs);
    if (outcome.error.empty()) {
      writer.write(taken->tag, outcome.outputs);
    } else if (!outcome.is_dropped) {
      arguments.warn("frame {}: {}", taken->tag, outcome.error);
      result.failed.push_back({taken->tag, outcome.error});
    }
  }
  result.dropped = feed.dropped();
  result.stale = writer.earlier().report(arguments.warn);

  // The trace is written first, so that a source that ends in mid-frame does not lose it.
  trace.write(*pipeline);
  const int bad_frames = reader.join(arguments.warn);
  refuse_if_any_bad(bad_frames, result.frames + bad_frames);
  return to_report(render_run(result), request.arguments, failure_of(result.failed));
}

}  // namespace parapipe
