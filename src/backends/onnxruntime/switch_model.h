// Several pieces as one ONNX model, of which each run computes just one.
//
// ONNX Runtime gives every session a thread pool of its own. Its one global pool cannot serve two
// teams, and cannot be told to stop spinning. With a session for each piece, a plan of a hundred
// team tasks would therefore hold a hundred pools. So all of a team's pieces share one session.
// They are the leaves of a binary tree of If nodes, and boolean inputs choose the path to one.
//
// The pieces also share the model's inputs and outputs, called slots here. A slot carries tensors
// of one type, and each piece uses as many as it needs. ONNX Runtime passes tensors through an If
// by reference, so nothing is copied. The price is some microseconds for each level of the tree.
#pragma once

#include <vector>

#include "backends/onnxruntime/session_piece.h"
#include "onnx/onnx_model.h"

namespace parapipe::ort {

/// The location that the placeholder of a branch's large weight names. Nothing reads it, but ONNX
/// checks it. Older versions of ONNX Runtime accept a name that starts with "#", which is ONNX's
/// mark for data in memory. Recent ones need a file of this name in the session's external data
/// folder.
inline constexpr const char* kBranchWeightLocation = "#in-memory";

struct SwitchModel {
  /// Unlike any other model's, its large weights are initializers of the branches.
  OnnxModel model;

  /// For each piece, how to run it.
  std::vector<SessionPorts> ports;
};

/// Whether ONNX Runtime can load the piece as a branch. Its ports must be tensors of numbers that
/// take whole bytes, its weights must be dense, and its nodes must be valid in opset 11 or later.
bool fits_a_switch(const OnnxModel& piece);

/// The pieces must be cut from one result of optimise(), in which each name means one tensor, in
/// the bodies of control flow too. There must be at least two.
SwitchModel make_switch_model(const std::vector<const OnnxModel*>& pieces);

}  // namespace parapipe::ort
