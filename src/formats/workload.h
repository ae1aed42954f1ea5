// Workloads and deployments, which docs/workloads.md describes. A workload lists the streams that
// are to share a chip. A deployment is the same list, in which each stream has been given a plan.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "formats/plan_scope.h"

namespace parapipe {

/// One stream of either file. An empty path was not given, and the others can be opened as they
/// are.
struct StreamSpec {
  std::string name;
  Path model;
  /// Only a workload has this and `shapes`, and only a deployment has `plan`.
  Path costs;
  Path plan;
  /// The frames to measure with.
  Path input;
  InputShapes shapes;

  /// It is 0 for a stream that takes what the others leave. A follower's is worked out from its
  /// leader's.
  double fps = 0;
  std::optional<double> deadline_ms;

  /// The position of the stream whose results start this one's frames, and how many frames each of
  /// those results starts on average.
  int follows = kNone;
  double per_result = 1;

  /// Whether a frame that finds the queue full replaces the oldest, or else waits for room.
  bool drops = false;
};

using Workload = std::vector<StreamSpec>;

/// Whether the file is meant as a workload or a deployment, whatever may be wrong with it.
bool lists_streams(const Path& file);

/// The same where the file would otherwise be a model. Any JSON file is then, even a broken one.
inline bool is_meant_for_streams(const Path& file) {
  return file.extension() == ".json" || lists_streams(file);
}

/// What a command needs of each stream of a workload.
enum class StreamSource { kModel, kCosts };

/// These throw InputError, with the place in the file.
Workload read_workload(const Path& file, StreamSource needed);
Workload read_deployment(const Path& file_or_folder);

inline Path deployment_in(const Path& folder) { return folder / "deployment.json"; }

/// The content of a deployment that will be written into `folder`. The caller may add "predicted"
/// and "measured" to the document and to each of its streams.
nlohmann::ordered_json deployment_json(const Workload& streams, const Path& folder);

/// The stream at the head of this one's chain of leaders, and how many of this one's frames there
/// are for each of its own. The head is kNone if the chain is a circle.
std::pair<int, double> head_of_chain(const Workload& streams, int stream);

/// Works out each follower's rate from that of the stream at the head of its chain.
void update_rates_of_followers(Workload& streams);

/// The same streams, with every rate multiplied by `factor`.
Workload with_rates_scaled(Workload streams, double factor);

/// How many frames a follower gets for its leader's result of this number, if it is to have
/// exactly its mean over time.
int frames_for_result(const StreamSpec& follower, int64_t result);

}  // namespace parapipe
