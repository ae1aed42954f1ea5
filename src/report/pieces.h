// What `export` prints. Its document is also written beside the pieces, as pieces.json.
#pragma once

#include <string>
#include <vector>

#include "base/files.h"
#include "compiler/wiring.h"
#include "report/rendering.h"

namespace parapipe {

/// One task of a lane, as an ONNX file.
struct ExportedPiece {
  std::string file;
  int task = 0;
  int stage = 0;
  std::string processor;
  std::vector<Source> inputs;
  std::vector<std::string> outputs;
};

struct ExportedLane {
  std::vector<ExportedPiece> pieces;
  /// Where each of the model's outputs comes from.
  std::vector<Source> outputs;
};

Rendering render_pieces(const std::string& model_name, const std::vector<ExportedLane>& lanes,
                        const Path& folder);

}  // namespace parapipe
