#include "report/pieces.h"

#include "base/text.h"

namespace parapipe {
namespace {

/// A tensor that no task makes is one of the model's inputs.
Json sources_json(const std::vector<Source>& sources) {
  Json list = Json::array();
  for (const Source& source : sources) {
    Json object = {{"name", source.tensor}};
    if (source.task != kNone) object["task"] = source.task;
    list.push_back(std::move(object));
  }
  return list;
}

Json exported_lane_json(const ExportedLane& lane) {
  Json pieces = Json::array();
  for (const ExportedPiece& piece : lane.pieces) {
    pieces.push_back({{"file", piece.file},
                      {"task", piece.task},
                      {"stage", piece.stage},
                      {"processor", piece.processor},
                      {"inputs", sources_json(piece.inputs)},
                      {"outputs", piece.outputs}});
  }
  return {{"pieces", std::move(pieces)}, {"outputs", sources_json(lane.outputs)}};
}

}  // namespace

Rendering render_pieces(const std::string& model_name, const std::vector<ExportedLane>& lanes,
                        const Path& folder) {
  Json document = {{"model", model_name}, {"lanes", Json::array()}};
  int piece_count = 0;
  for (const ExportedLane& lane : lanes) {
    document["lanes"].push_back(exported_lane_json(lane));
    piece_count += isize(lane.pieces);
  }

  std::string text = fmt::format("{} and pieces.json, which says how they connect, are in {}\n",
                                 counted(piece_count, "piece"), folder.string());
  return {std::move(document), std::move(text)};
}

}  // namespace parapipe
