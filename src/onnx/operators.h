// The rule that groups a model's nodes into operators. Plans name operators, so a change to this
// rule would break the plans that users hold. It looks at node types and wiring only: no engine,
// shape or weight affects it. docs/architecture.md gives it in words.
#pragma once

#include <vector>

#include "onnx/model.h"
#include "onnx/onnx_model.h"

namespace parapipe {

struct OperatorGraph {
  /// In dependency order. There is at least one.
  std::vector<Operator> operators;
  std::vector<TensorEdge> edges;
};

/// `model` must be normalised.
OperatorGraph find_operators(const onnx::ModelProto& model);

}  // namespace parapipe
