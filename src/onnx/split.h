// Carries out a lane's splits by rewriting the model's graph. The result is an ordinary ONNX model,
// so an engine needs to know nothing about splits.
#pragma once

#include <vector>

#include "formats/division.h"
#include "onnx/sized_graph.h"

namespace parapipe {

/// Returns the model with the nodes of each split operator replaced by one copy for each part. The
/// parts become operators, numbered as formats/parts.h describes. The Slice and Concat nodes that
/// assemble what a reader needs belong to no operator. The splits must be among those that
/// find_divisions() allows for the same `types`.
Model split_model(const Model& model, const FixedTypes& types, const std::vector<Split>& splits);

/// Appends the Slice and Concat nodes that assemble `gather.tensor`. `fresh` takes a suggested name
/// for a new tensor, and returns a name that is not yet in use.
void add_gather_nodes(onnx::GraphProto& graph, int64_t opset, const Gather& gather,
                      const std::function<std::string(const std::string&)>& fresh);

}  // namespace parapipe
