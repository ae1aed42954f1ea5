// The run command, on raw frames. The source may be a live camera, so one thread reads frames as
// they come, while the calling thread writes the results.
#include <atomic>
#include <cstdio>
#include <future>

#include "api/commands/running.h"
#include "base/dtype.h"
#include "base/npy.h"
#include "base/raw_frames.h"
#include "report/runs.h"
#include "runtime/feed.h"

namespace parapipe {
namespace {

/// Submits frames from a thread of its own, until the source ends, an interrupt is requested or
/// the reader is destroyed. However it ends, it finishes the feed, so that take() returns.
class FrameReader {
 public:
  FrameReader(RawFrames& source, Feed& feed)
      : feed_(feed), reading_(std::async(std::launch::async, [this, &source] { read(source); })) {}
  FrameReader(const FrameReader&) = delete;
  FrameReader& operator=(const FrameReader&) = delete;

  /// The thread may be waiting for the source or for room in the feed, and this ends either wait.
  ~FrameReader() {
    if (!reading_.valid()) return;
    must_stop_ = true;
    feed_.close();
    reading_.wait();
  }

  /// Waits for the thread, and throws the error that ended it, if any.
  void join() { reading_.get(); }

 private:
  void read(RawFrames& source) {
    const auto should_stop = [this] { return must_stop_ || interrupt_requested(); };
    try {
      uint64_t number = 0;
      while (std::optional<Frame> frame = source.read(should_stop)) {
        feed_.submit(std::move(*frame), number++);
      }
    } catch (...) {
      feed_.finish();
      throw;
    }
    feed_.finish();
  }

  Feed& feed_;
  std::atomic<bool> must_stop_ = false;
  /// It is declared last because its thread uses the other fields as soon as it is made.
  std::future<void> reading_;
};

void write_to_standard_output(std::string_view bytes) {
  const bool is_written = std::fwrite(bytes.data(), 1, bytes.size(), stdout) == bytes.size();
  if (!is_written || std::fflush(stdout) != 0) fail("cannot write to standard output");
}

void write_raw_result(const Path& output, const Pipeline& pipeline, const Feed::Tagged& result) {
  const Frame& outputs = result.outcome.outputs;
  if (output == "-") {
    for (const std::string& name : pipeline.outputs()) {
      write_to_standard_output(bytes_of(outputs.at(name)));
    }
  } else if (!output.empty()) {
    write_file(output / fmt::format("frame{:06}.npz", result.tag), npz_content(outputs));
  }
}

}  // namespace

commands::Report run_raw_frames(const RunRequest& request) {
  const Arguments& arguments = request.arguments;
  if (arguments.input.empty()) {
    refuse("--raw needs --input: a file, a pipe, or - for standard input");
  }
  const bool writes_files = !arguments.output.empty() && arguments.output != "-";
  if (writes_files) require_writable_folder(arguments.output);

  TraceRecorder trace(request);
  const BoundPlan bound = request.bind();
  const std::unique_ptr<Pipeline> pipeline = start(bound, arguments.platform);

  std::optional<Pixels> pixels;
  if (arguments.raw == "rgb24") pixels = arguments.pixels;
  RawFrames source(arguments.input, bound.model.inputs, bound.origin.profiled_shapes, pixels);
  Feed feed(*pipeline, arguments.drop ? WhenFull::kDropOldest : WhenFull::kBlock);
  FrameReader reader(source, feed);

  RawRunResult result;
  while (const std::optional<Feed::Tagged> taken = feed.take()) {
    const Outcome& outcome = taken->outcome;
    ++result.frames;
    trace.add(outcome.runs);
    if (outcome.error.empty()) {
      write_raw_result(arguments.output, *pipeline, *taken);
    } else if (!outcome.is_dropped) {
      arguments.warn("frame {}: {}", taken->tag, outcome.error);
      result.failed.push_back({taken->tag, outcome.error});
    }
  }
  result.dropped = feed.dropped();

  // The trace is written first, so that a source that ends in mid-frame does not lose it.
  trace.write(*pipeline);
  reader.join();
  return to_report(render_run(result), failure_of(result.failed));
}

}  // namespace parapipe
