// Has ONNX Runtime optimise a lane as one model, to be cut afterwards. Pieces cut first would each
// convert their tensors to the blocked layout (NCHWc) and back. This file and blocked_*.h lean
// on ONNX Runtime's internals: the names that its optimisers give, and what stops their fusions.
#pragma once

#include <string>
#include <vector>

#include "backends/onnxruntime/library.h"
#include "onnx/model.h"
#include "onnx/onnx_model.h"

namespace parapipe::ort {

/// The model, not yet optimised, with each node named after its operator, and with quantised
/// tensors in the form in which a cut keeps their integer kernels.
OnnxModel ready_to_cut(const Model& model);

/// The model, optimised for this CPU, with each of `borders` kept under its name so that nothing
/// is fused across it. Each node is named after the operator that it came from. Throws RunError.
OnnxModel optimise(const Library& library, const Model& model,
                   const std::vector<std::string>& borders);

/// The operator in such a node's name, or kNone if the name is not one of ours.
int operator_in(std::string_view node_name);

}  // namespace parapipe::ort
