// The rule that groups a model's nodes into operators. It keeps together the nodes that engines
// fuse, such as a convolution and its activation, because a cut between them would be slow.
//
// Plans refer to operators by name, so any change to this rule would break the plans that users
// have saved. For the same reason it looks only at node types and wiring: no engine, shape or
// weight affects it. docs/architecture.md gives the rule in words.
#pragma once

#include <vector>

#include "onnx/model.h"
#include "onnx/onnx_model.h"

namespace parapipe {

struct OperatorGraph {
  /// The operators in topological order. There is always at least one.
  std::vector<Operator> operators;
  std::vector<TensorEdge> edges;
};

/// Groups the nodes of a model that has been through normalise(). Constant nodes belong to no
/// operator, and neither does a DequantizeLinear, unless it produces an output of the model.
OperatorGraph find_operators(const onnx::ModelProto& model);

}  // namespace parapipe
