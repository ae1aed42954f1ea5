#include "backends/onnxruntime/cpu_pieces.h"

#include <fstream>
#include <map>

#include "backends/onnxruntime/session_piece.h"
#include "backends/onnxruntime/switch_model.h"
#include "base/files.h"
#include "base/warning.h"
#include "onnx/random_nodes.h"
#include "platform/cpus.h"

namespace parapipe::ort {
namespace {

SessionSettings settings_for(const PieceRequest& piece, const CompileRequest& request) {
  return {.optimise = !piece.is_optimised,
          .cpus = cpus_of(piece.processor),
          .chunks = chunks_of(piece.processor),
          .shares_packed_weights = request.has_sibling_plans};
}

bool is_on_a_team(const PieceRequest& piece) { return cpus_of(piece.processor).size() > 1; }

std::unique_ptr<Piece> compile_alone(const Library& library, const PieceRequest& piece,
                                     const CompileRequest& request) {
  const auto load = [&] {
    return std::make_shared<Session>(library, piece.graph, settings_for(piece, request));
  };

  // A team's session has threads that are pinned to its cores, and one that draws random numbers
  // has a generator. Any other has no state, and computes on whichever thread calls it.
  if (is_on_a_team(piece) || draws_random_numbers(piece.graph.proto)) {
    return std::make_unique<SessionPiece>(load());
  }
  const std::shared_ptr<void> shared = library.resources.compiled.get(piece.content, load);
  return std::make_unique<SessionPiece>(std::static_pointer_cast<Session>(shared));
}

/// A session that shares packed weights tries to share all that it borrows, and branches borrow all
/// of theirs. Several kernels for other types, such as QLinearConv, then fail to load.
bool has_only_float32_weights(const OnnxModel* graph) {
  return std::ranges::all_of(
      graph->weights, [](const auto& weight) { return weight.second.type() == DType::kFloat32; });
}

/// Compiles the pieces at these positions, which are all on one team, into one session.
void compile_together(const Library& library, const CompileRequest& request,
                      const std::vector<int>& positions, Pieces& pieces) {
  std::vector<const OnnxModel*> graphs;
  graphs.reserve(positions.size());
  for (const int position : positions) graphs.push_back(&request.pieces[position].graph);

  const ScratchFolder folder;
  std::ofstream(folder.path() / kBranchWeightLocation).close();
  SessionSettings settings = settings_for(request.pieces[positions.front()], request);
  settings.external_data_folder = folder.path();
  if (!std::ranges::all_of(graphs, has_only_float32_weights))
    settings.shares_packed_weights = false;

  SwitchModel together = make_switch_model(graphs);
  const auto session = std::make_shared<Session>(library, together.model, settings);
  for (int i = 0; i < isize(positions); ++i) {
    pieces[positions[i]] = std::make_unique<SessionPiece>(session, std::move(together.ports[i]));
  }
}

}  // namespace

Pieces compile_for_cpu(const Library& library, const CompileRequest& request) {
  Pieces pieces(request.pieces.size());

  // A piece that is not yet optimised stays by itself, because ONNX Runtime cannot optimise the
  // weights that a branch borrows from us.
  std::map<std::string, std::vector<int>> positions_by_team;
  for (int i = 0; i < isize(pieces); ++i) {
    const PieceRequest& piece = request.pieces[i];
    if (is_on_a_team(piece) && piece.is_optimised && fits_a_switch(piece.graph)) {
      positions_by_team[piece.processor.name].push_back(i);
    }
  }

  for (const auto& [team, positions] : positions_by_team) {
    try {
      if (positions.size() > 1) compile_together(library, request, positions, pieces);
    } catch (const RunError& error) {
      warn_once("team session",
                fmt::format("each task on {} gets threads of its own, because ONNX Runtime cannot "
                            "load them together: {}",
                            team, error.what()));
    }
  }

  for (int i = 0; i < isize(pieces); ++i) {
    throw_if_interrupted();
    try {
      if (!pieces[i]) pieces[i] = compile_alone(library, request.pieces[i], request);
    } catch (const RunError& error) {
      throw PieceRefused(i, error.what());
    }
  }
  return pieces;
}

}  // namespace parapipe::ort
