// A model's graph together with the sizes of its tensors, which is what the code for splitting
// works on.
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

/// A model's graph with the sizes that hold for every frame.
///
/// A Shape node whose input has a fixed size is replaced by a Constant. Otherwise, reading the
/// shape of a split tensor would force its parts to be joined. All nodes keep their positions, so
/// Operator::nodes is still valid.
class SizedGraph {
  // These are declared first because the public members are initialised from them.
  FixedTypes types_;
  std::unordered_map<std::string, const onnx::TensorProto*> initializers_;

 public:
  SizedGraph(const Model& model, FixedTypes types);

  const onnx::GraphProto& graph() const { return onnx.proto.graph(); }
  /// Returns a tensor's type, or null if even its rank is unknown.
  const TensorType* type(const std::string& tensor) const;
  /// Returns whether the tensor has the same values in every frame.
  bool is_constant(const std::string& tensor) const;
  /// Returns the DequantizeLinear that produces the tensor, or null if it comes from anything else.
  const onnx::NodeProto* dequantizer_of(const std::string& tensor) const;
  /// Returns the values of a small numeric initializer, or nothing for any other tensor.
  std::optional<std::vector<double>> values(const std::string& tensor) const;

  const OnnxModel onnx;
  const GraphIndex index;
  /// For each node, whether it gives the same values in every frame.
  const std::vector<bool> constant;
  /// The version of ONNX's standard operator set that the model uses.
  int64_t opset = 0;
};

}  // namespace parapipe
