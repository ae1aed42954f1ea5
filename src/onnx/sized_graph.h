#pragma once

#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/dtype.h"
#include "onnx/graph_index.h"
#include "onnx/model.h"

namespace parapipe {

/// A model's graph with the sizes that hold for every frame. Each Shape node whose input has a
/// fixed size is a constant here, with no inputs. Nodes keep their positions.
class SizedGraph {
  // First, because the public members are made from them.
  FixedTypes types_;
  std::unordered_map<std::string, const onnx::TensorProto*> initializers_;

 public:
  SizedGraph(const Model& model, FixedTypes types);

  const onnx::GraphProto& graph() const { return onnx.proto.graph(); }
  /// Null if the rank is unknown.
  const TensorType* type(const std::string& tensor) const;
  bool is_constant(const std::string& tensor) const;
  /// The values of a small initializer.
  std::optional<std::vector<double>> values(const std::string& tensor) const;

  const OnnxModel onnx;
  const GraphIndex index;
  /// By node.
  const std::vector<bool> constant;
  /// Of the default domain.
  int64_t opset = 0;
};

}  // namespace parapipe
