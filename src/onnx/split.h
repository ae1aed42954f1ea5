#pragma once

#include <vector>

#include "formats/division.h"
#include "onnx/sized_graph.h"

namespace parapipe {

/// The model with each split operator's nodes copied for every part, and with its operators
/// numbered as in formats/parts.h. The splits must be valid for find_divisions() of these types.
/// The nodes that gather what a reader needs belong to no operator.
Model split_model(const Model& model, const FixedTypes& types, const std::vector<Split>& splits);

/// Appends the nodes that make `gather.tensor`. `fresh` turns a wish into an unused name.
void add_gather_nodes(onnx::GraphProto& graph, int64_t opset, const Gather& gather,
                      const std::function<std::string(const std::string&)>& fresh);

}  // namespace parapipe
