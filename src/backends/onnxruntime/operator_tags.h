// Finding out which of the model's operators a node of an optimised graph came from, so that errors
// and the profiler's times can name it. This leans on how ONNX Runtime's optimisers name nodes.
#pragma once

#include <string>
#include <string_view>
#include <unordered_map>

#include "onnx/model.h"
#include "onnx/onnx_model.h"

namespace parapipe::ort {

/// A tag is an operator's number inside a node's name. Optimisers add to names but seldom cut them.
class OperatorTags {
 public:
  /// The model must outlive this object.
  explicit OperatorTags(const Model& model);

  /// Tags every node of a copy of the model's own graph.
  void tag_original(onnx::GraphProto& graph) const;

  /// Tags every node of what the optimisers made of such a copy.
  void tag_optimised(onnx::GraphProto& graph) const;

  /// The operator that a node's name shows, or kNone.
  int operator_named_in(std::string_view node_name) const;

 private:
  void tag(onnx::NodeProto& node, int op, int position) const;
  int producer_of(const std::string& tensor) const;

  const Model& model_;
  std::unordered_map<std::string, int> producers_;
};

}  // namespace parapipe::ort
