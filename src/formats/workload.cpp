#include "formats/workload.h"

#include <cmath>

#include "formats/shared_fields.h"

namespace parapipe {
namespace {

constexpr const char* kWorkloadFormat = "parapipe-workload";
constexpr const char* kDeploymentFormat = "parapipe-deployment";
constexpr int kWorkloadVersion = 1;
constexpr int kDeploymentVersion = 1;

/// No list of streams is this long, and a large model or cost table should not be read twice.
constexpr size_t kLargestListOfStreams = size_t{1} << 20;

double amount_between(const JsonValue& value, double least, double most) {
  const double amount = value.amount();
  if (amount < least || amount > most) {
    value.refuse_here(
        fmt::format("expected a number from {:g} to {:g}, found {:g}", least, most, amount));
  }
  return amount;
}

Path path_in(const JsonValue& stream, const std::string& field, const Path& file) {
  const std::optional<JsonValue> value = stream.find(field);
  return value ? file.parent_path() / value->name() : Path();
}

bool drops_when_full(const JsonValue& stream) {
  const std::optional<JsonValue> rule = stream.find("when_full");
  if (rule && rule->text() != "block" && rule->text() != "drop") {
    rule->refuse_here(fmt::format("expected 'block' or 'drop', found '{}'", rule->text()));
  }
  return rule && rule->text() == "drop";
}

StreamSpec read_stream(const JsonValue& entry, const NameIndex& names, const Path& file) {
  StreamSpec stream{.name = entry["name"].name(),
                    .model = path_in(entry, "model", file),
                    .costs = path_in(entry, "costs", file),
                    .plan = path_in(entry, "plan", file),
                    .input = path_in(entry, "input", file),
                    .shapes = read_shapes(entry, "shapes"),
                    .drops = drops_when_full(entry)};
  if (const auto fps = entry.find("fps"))
    stream.fps = amount_between(*fps, kLowestFps, kHighestFps);
  if (const auto deadline = entry.find("deadline_ms")) {
    stream.deadline_ms = amount_between(*deadline, 1000 / kHighestFps, 1000 / kLowestFps);
  }

  if (const auto leader = entry.find("follows")) {
    stream.follows = names.find(*leader);
    if (stream.fps > 0) {
      entry["fps"].refuse_here(
          "a stream that follows another has that one's rate times 'per_result', so leave 'fps' "
          "out");
    }
  }
  if (const auto count = entry.find("per_result")) {
    if (stream.follows == kNone) count->refuse_here("it needs 'follows', to say whose results");
    stream.per_result = amount_between(*count, 1.0 / kMostFramesPerResult, kMostFramesPerResult);
  }
  return stream;
}

Workload read_streams(const JsonValue& document, const Path& file,
                      std::vector<std::string> fields) {
  fields.insert(fields.end(), {"name", "model", "input", "fps", "deadline_ms", "follows",
                               "per_result", "when_full"});
  const std::vector<JsonValue> entries = document["streams"].some_items(kMostStreams);
  NameIndex names("stream");
  for (const JsonValue& entry : entries) {
    entry.allow_only(fields);
    names.add(entry["name"]);
  }

  Workload streams;
  for (const JsonValue& entry : entries) streams.push_back(read_stream(entry, names, file));
  for (int s = 0; s < isize(streams); ++s) {
    const auto [head, frames] = head_of_chain(streams, s);
    if (head == kNone)
      entries[s]["follows"].refuse_here("its leaders follow each other in a circle");
    if (frames > kMostFramesPerResult) {
      entries[s].refuse_here(
          fmt::format("it has {:g} frames for each one of '{}', over the limit of {}", frames,
                      streams[head].name, kMostFramesPerResult));
    }
  }
  update_rates_of_followers(streams);
  return streams;
}

/// It is relative, so that a project can move as a whole, unless the two have only the root in
/// common. A file that is a link stays one, since a model finds its weights beside the link.
Path path_from(const Path& folder, const Path& file) {
  const Path from = weakly_canonical(absolute(folder));
  const Path to = weakly_canonical(absolute(file).parent_path()) / file.filename();
  const auto shared_parts = std::distance(from.begin(), std::ranges::mismatch(from, to).in1);
  return shared_parts > 1 ? to.lexically_relative(from) : to;
}

}  // namespace

bool lists_streams(const Path& file) {
  std::error_code absent;
  if (!is_regular_file(file, absent) || file_size(file, absent) > kLargestListOfStreams) {
    return false;
  }
  try {
    const JsonValue document = JsonValue::read(file);
    const std::string format = document.text_or("format", "");
    return format == kWorkloadFormat || format == kDeploymentFormat || document.find("streams");
  } catch (const InputError&) {
    return false;
  }
}

Workload read_workload(const Path& file, StreamSource needed) {
  const JsonValue document = JsonValue::read(file);
  document.require_format(kWorkloadFormat, kWorkloadVersion);
  document.allow_only({"format", "version", "streams"});
  Workload streams = read_streams(document, file, {"costs", "shapes"});

  for (const JsonValue& entry : document["streams"].items()) {
    if (needed == StreamSource::kModel && !entry.find("model")) {
      entry.refuse_here("`tune` needs each stream's 'model'; with only 'costs', use `plan`");
    }
    if (needed == StreamSource::kCosts && !entry.find("costs")) {
      entry.refuse_here("`plan` needs each stream's 'costs'; with only a 'model', use `tune`");
    }
  }
  return streams;
}

Workload read_deployment(const Path& file_or_folder) {
  std::error_code absent;
  const Path file =
      is_directory(file_or_folder, absent) ? deployment_in(file_or_folder) : file_or_folder;
  const JsonValue document = JsonValue::read(file);
  if (document.text_or("format", "") == kWorkloadFormat) {
    document["format"].refuse_here(
        "this is a workload, which has no plans yet; `tune` makes a deployment of it");
  }
  document.require_format(kDeploymentFormat, kDeploymentVersion);
  document.allow_only({"format", "version", "streams", "predicted", "measured"});
  Workload streams = read_streams(document, file, {"plan", "predicted", "measured"});

  for (const JsonValue& entry : document["streams"].items()) {
    if (!entry.find("plan")) entry.refuse_here("the stream has no 'plan'");
    if (entry.find("model")) continue;
    entry.refuse_here(
        "the stream was planned from costs alone; to run it, give it a 'model' here or in its "
        "workload");
  }
  return streams;
}

Json deployment_json(const Workload& streams, const Path& folder) {
  Json document = {{"format", kDeploymentFormat}, {"version", kDeploymentVersion}};
  for (const StreamSpec& stream : streams) {
    Json entry = {{"name", stream.name}};
    const auto add_path = [&](const char* field, const Path& path) {
      if (!path.empty()) entry[field] = path_from(folder, path).string();
    };
    add_path("model", stream.model);
    add_path("plan", stream.plan);
    add_path("input", stream.input);

    if (stream.follows != kNone) {
      entry["follows"] = streams[stream.follows].name;
      entry["per_result"] = stream.per_result;
    } else if (stream.fps > 0) {
      entry["fps"] = stream.fps;
    }
    if (stream.deadline_ms) entry["deadline_ms"] = *stream.deadline_ms;
    if (stream.drops) entry["when_full"] = "drop";
    document["streams"].push_back(std::move(entry));
  }
  return document;
}

std::pair<int, double> head_of_chain(const Workload& streams, int stream) {
  double frames = 1;
  for (int steps = 0; steps < isize(streams); ++steps) {
    if (streams[stream].follows == kNone) return {stream, frames};
    frames *= streams[stream].per_result;
    stream = streams[stream].follows;
  }
  return {kNone, frames};
}

void update_rates_of_followers(Workload& streams) {
  for (int s = 0; s < isize(streams); ++s) {
    const auto [head, frames] = head_of_chain(streams, s);
    streams[s].fps = frames * streams[head].fps;
  }
}

Workload with_rates_scaled(Workload streams, double factor) {
  for (StreamSpec& stream : streams) stream.fps *= factor;
  return streams;
}

int frames_for_result(const StreamSpec& follower, int64_t result) {
  const auto frames_until = [&](int64_t results) {
    return std::ceil(follower.per_result * static_cast<double>(results) - 1e-9);
  };
  return static_cast<int>(frames_until(result + 1) - frames_until(result));
}

}  // namespace parapipe
