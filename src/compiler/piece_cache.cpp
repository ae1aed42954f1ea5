// An entry is CBOR. It has no version, because its key covers the build of parapipe that wrote it.
#include "compiler/piece_cache.h"

#include <nlohmann/json.hpp>

namespace parapipe {
namespace {

using nlohmann::json;

/// A smaller weight is not worth a file, and stands inside the entry of its graph.
constexpr size_t kSmallestWeightFileBytes = 128'000;

json as_binary(std::string_view bytes) { return json::binary({bytes.begin(), bytes.end()}); }

json sources_json(const std::vector<Source>& sources) {
  json list = json::array();
  for (const Source& source : sources) list.push_back(json::array({source.task, source.tensor}));
  return list;
}

std::vector<Source> read_sources(const json& list) {
  std::vector<Source> sources;
  for (const json& source : list) sources.push_back({source[0], source[1]});
  return sources;
}

}  // namespace

PieceCache::PieceCache(const Model& model, Resources& resources) : resources_(resources) {
  DigestBuilder whole;
  whole.add(model.onnx->proto.SerializeAsString());
  for (const auto& [name, weight] : model.onnx->weights) {
    const Digest digest = digest_of(bytes_of(weight));
    model_weights_.emplace(digest, weight);
    whole.add(digest);
  }
  for (const std::string& output : model.outputs) whole.add(output);
  model_digest_ = whole.result();
}

std::shared_ptr<void> PieceCache::models_own(const Digest& digest) const {
  const auto found = model_weights_.find(digest);
  if (found == model_weights_.end()) return nullptr;
  return {std::make_shared<Tensor>(found->second), found->second.data()};
}

void PieceCache::store(const Digest& key, LoweredTasks& lowered) const {
  json entry = {{"outputs", sources_json(lowered.outputs)}};
  for (const auto& [source, layout] : lowered.layouts) {
    entry["layouts"].push_back(json::array({source.task, source.tensor, layout}));
  }

  std::map<Digest, std::string_view> weight_files;
  for (LoweredPiece& piece : lowered.pieces) {
    json weights = json::array();
    for (auto& [name, weight] : piece.graph.weights) {
      const Digest digest = digest_of(bytes_of(weight));
      weights.push_back({{"name", name},
                         {"type", weight.type()},
                         {"shape", weight.shape()},
                         {"digest", json::array({digest.high, digest.low})}});

      if (const std::shared_ptr<void> own = models_own(digest)) {
        weight = {weight.type(), weight.shape(), own};
        continue;
      }
      weight = resources_.weights.share(weight);
      if (weight.byte_size() < kSmallestWeightFileBytes) {
        weights.back()["bytes"] = as_binary(bytes_of(weight));
      } else {
        weight_files[digest] = bytes_of(weight);
      }
    }
    entry["pieces"].push_back({{"task", piece.task},
                               {"graph", as_binary(piece.graph.proto.SerializeAsString())},
                               {"inputs", sources_json(piece.inputs)},
                               {"is_optimised", piece.is_optimised},
                               {"is_host_join", piece.is_host_join},
                               {"weights", std::move(weights)}});
  }

  // The graphs come last, so that whoever finds them also finds their weights.
  std::string graphs;
  json::to_cbor(entry, graphs);
  std::vector<DiskCache::Entry> files;
  files.reserve(weight_files.size() + 1);
  for (const auto& [digest, bytes] : weight_files) files.push_back({digest, bytes});
  files.push_back({key, graphs});
  resources_.cache.write(files);
}

std::optional<LoweredTasks> PieceCache::load(const Digest& key) const {
  const std::optional<std::string> bytes = resources_.cache.read(key);
  if (!bytes) return std::nullopt;

  json entry = json::from_cbor(*bytes);
  LoweredTasks lowered{.outputs = read_sources(entry["outputs"])};
  for (const json& row : entry["layouts"]) lowered.layouts[{row[0], row[1]}] = row[2];

  for (const json& stored : entry["pieces"]) {
    LoweredPiece piece{.task = stored["task"],
                       .inputs = read_sources(stored["inputs"]),
                       .is_optimised = stored["is_optimised"],
                       .is_host_join = stored["is_host_join"]};
    const json::binary_t& graph = stored["graph"].get_binary();
    if (!piece.graph.proto.ParseFromArray(graph.data(), isize(graph))) return std::nullopt;

    for (const json& weight : stored["weights"]) {
      const Digest digest{weight["digest"][0], weight["digest"][1]};
      const TensorType type{weight["type"], weight["shape"].get<Shape>()};
      const auto read = [&](std::span<char> room) {
        if (!weight.contains("bytes")) return resources_.cache.read_into(digest, room);
        std::ranges::copy(weight["bytes"].get_binary(), room.begin());
        return true;
      };

      std::shared_ptr<void> memory = models_own(digest);
      if (!memory) memory = resources_.weights.find(digest, byte_size(type.type, type.shape), read);
      if (!memory) return std::nullopt;
      piece.graph.weights[weight["name"]] = {type.type, type.shape, memory};
    }
    lowered.pieces.push_back(std::move(piece));
  }
  return lowered;
}

}  // namespace parapipe
