// `run` on a live source: one thread reads frames as they come, and this one writes the results.
#include <atomic>
#include <future>

#include "base/dtype.h"
#include "base/npy.h"
#include "base/raw_frames.h"
#include "base/text.h"
#include "commands.h"
#include "runtime/feed.h"

namespace parapipe::cli {
namespace {

void write_outputs(const Arguments& arguments, const Pipeline& pipeline,
                   const Feed::Tagged& result) {
  const Frame& outputs = result.outcome.outputs;
  if (arguments.output == "-") {
    for (const std::string& name : pipeline.outputs())
      print_result({}, {}, std::string(bytes_of(outputs.at(name))));
  } else if (!arguments.output.empty()) {
    write_file(Path(arguments.output) / fmt::format("frame{:06}.npz", result.tag),
               npz_content(outputs));
  }
}

}  // namespace

int run_from_pipe(const Arguments& arguments) {
  const bool to_pipe = arguments.output == "-";
  if (arguments.input.empty())
    refuse("--raw needs --input: a file, a pipe, or - for standard input");
  if (to_pipe && arguments.json)
    refuse("--json and --output - would both write to standard output");
  if (!to_pipe && !arguments.output.empty()) require_writable_folder(arguments.output);
  require_safe_output(arguments.trace, arguments);
  const BoundPlan bound = bind_plan(arguments.subject, arguments.plan, arguments.platform);
  const std::unique_ptr<Pipeline> pipeline = start(bound, arguments.platform);
  RawFrames source(arguments.input, bound.model.inputs, bound.origin.profiled_shapes,
                   arguments.raw == "rgb24"
                       ? std::optional(Pixels{arguments.mean, arguments.deviation})
                       : std::nullopt);
  Feed feed(*pipeline, arguments.drop ? WhenFull::kDropOldest : WhenFull::kBlock);

  // Each thread tells the other when it leaves, by whatever way.
  std::atomic<bool> has_left = false;
  std::future<void> reading = std::async(std::launch::async, [&] {
    const std::unique_ptr<Feed, void (*)(Feed*)> finishing(&feed, [](Feed* own) { own->finish(); });
    const auto stop = [&] { return has_left || interrupt_requested(); };
    for (uint64_t number = 0; std::optional<Frame> frame = source.read(stop); ++number) {
      feed.submit(std::move(*frame), number);
    }
  });
  Json document = {{"frames", 0}, {"dropped", 0}, {"failed", Json::array()}};
  std::vector<TaskRun> runs;
  int64_t frames = 0;
  try {
    for (; const std::optional<Feed::Tagged> result = feed.take(); ++frames) {
      const Outcome& outcome = result->outcome;
      if (!arguments.trace.empty() && runs.size() <= kMostTracedRuns)
        runs.insert(runs.end(), outcome.runs.begin(), outcome.runs.end());
      if (outcome.error.empty()) {
        write_outputs(arguments, *pipeline, *result);
      } else if (!outcome.is_dropped) {
        print_message(fmt::format("parapipe: frame {}: {}", result->tag, outcome.error));
        document["failed"].push_back({{"frame", result->tag}, {"error", outcome.error}});
      }
    }
  } catch (...) {
    has_left = true;
    feed.close();
    throw;
  }
  write_trace(arguments, *pipeline, std::move(runs));
  reading.get();

  document.update({{"frames", frames}, {"dropped", feed.dropped()}});
  const std::string text = fmt::format("{} read, {} dropped, {} failed", counted(frames, "frame"),
                                       feed.dropped(), document["failed"].size());
  to_pipe ? print_message(text) : print_result(arguments, document, text + "\n");
  return document["failed"].empty() ? kDone : kFailed;
}

}  // namespace parapipe::cli
