#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "onnx/onnx_model.h"

namespace parapipe {

/// Who makes and who reads each tensor of a model's main graph. Nodes are named by position.
struct GraphIndex {
  explicit GraphIndex(const onnx::GraphProto& graph);

  /// kNone for an input or an initializer.
  int producer(const std::string& tensor) const;
  const std::vector<int>& readers(const std::string& tensor) const;

  /// By node, each tensor once: its inputs, and the outer tensors that its subgraphs use.
  std::vector<std::vector<std::string>> reads;

 private:
  std::unordered_map<std::string, int> producers_;
  std::unordered_map<std::string, std::vector<int>> readers_;
};

/// For each node of a sorted graph, whether it gives the same values in every frame.
std::vector<bool> find_constant_nodes(const onnx::ModelProto& model, const GraphIndex& index);

bool draws_random_numbers(const onnx::ModelProto& model);

/// For ONNX's quantisation nodes and ONNX Runtime's own versions of them.
bool is_quantize(const onnx::NodeProto& node);
bool is_dequantize(const onnx::NodeProto& node);

/// The names of the graph's initializers, sparse ones included.
std::vector<std::string> initializer_names(const onnx::GraphProto& graph);

}  // namespace parapipe
