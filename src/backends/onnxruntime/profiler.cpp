#include "backends/onnxruntime/profiler.h"

#include <fstream>
#include <nlohmann/json.hpp>
#include <utility>

#include "backends/onnxruntime/operator_tags.h"
#include "backends/onnxruntime/session_piece.h"
#include "base/stats.h"
#include "platform/cpus.h"

namespace parapipe::ort {
namespace {

/// Each operator's time in ms, in one run.
using RunTimes = std::vector<double>;

/// The file has one event on each line, and does not escape names. So each line is parsed by
/// itself, and one that a name inside control flow has spoilt is passed over.
std::vector<RunTimes> read_profile(const Path& file, const OperatorTags& tags, int operator_count) {
  std::vector<RunTimes> runs;
  RunTimes current(operator_count, 0);

  std::ifstream stream(file);
  for (std::string line; std::getline(stream, line);) {
    const std::string without_arguments = line.substr(0, line.find(",\"args\"")) + "}";
    const auto event =
        nlohmann::json::parse(without_arguments, nullptr, /*allow_exceptions=*/false);
    if (!event.is_object()) continue;

    const std::string name = event.value("name", "");
    const int op = tags.operator_named_in(name);
    if (name == "model_run") {
      runs.push_back(std::exchange(current, RunTimes(operator_count, 0)));
    } else if (name.ends_with("_kernel_time") && op != kNone) {
      // The profiler rounds down to whole microseconds.
      current[op] += (event.value("dur", 0.0) + 0.5) / 1000;
    }
  }
  return runs;
}

/// Leaves out the first run, which is cold, and the slowest third. Of the rest it takes the mean
/// and not the median, because a core that is often interrupted loses its time in a few operators
/// of each run, and a median would hide that.
RunTimes typical_run(std::vector<RunTimes> runs) {
  if (runs.size() > 1) runs.erase(runs.begin());
  std::ranges::sort(runs, {}, sum);
  runs.resize(runs.size() - runs.size() / 3);

  RunTimes means(runs.front().size(), 0);
  for (const RunTimes& run : runs) {
    for (int op = 0; op < isize(means); ++op) means[op] += run[op] / isize(runs);
  }
  return means;
}

}  // namespace

std::vector<double> time_operators(const Library& library, const Model& model,
                                   const PieceRequest& uncut, const Frame& frame,
                                   const Deadline& deadline) {
  constexpr int kFewestRuns = 2;
  constexpr int kMostRuns = 60;

  // The profiler holds its events in memory, at about 2 kB each.
  constexpr int kMostEvents = 12'000;

  const OperatorTags tags(model);
  OnnxModel graph = uncut.is_optimised ? uncut.graph : *model.onnx;
  if (!uncut.is_optimised) tags.tag_original(*graph.proto.mutable_graph());

  const ScratchFolder scratch;
  const auto session =
      std::make_shared<Session>(library, graph,
                                SessionSettings{.optimise = !uncut.is_optimised,
                                                .cpus = cpus_of(uncut.processor),
                                                .chunks = chunks_of(uncut.processor),
                                                .shares_packed_weights = true,
                                                .profile_prefix = scratch.path() / "profile"});

  const FrameFunction run = as_function(session);
  const int most_runs = std::min(kMostRuns, kMostEvents / (1 + graph.proto.graph().node_size()));
  for (int count = 0; count < kFewestRuns || (count < most_runs && !deadline.passed()); ++count) {
    throw_if_interrupted();
    run(frame);
  }

  std::vector<RunTimes> runs = read_profile(session->end_profile(), tags, isize(model.operators));
  if (runs.empty()) {
    fail("ONNX Runtime could not write its profile to a temporary file; make room in TMPDIR");
  }
  return typical_run(std::move(runs));
}

}  // namespace parapipe::ort
