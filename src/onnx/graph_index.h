// Looks up the wiring of an ONNX graph, which itself stores only tensor names, and answers a few
// questions about its nodes.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "onnx/onnx_model.h"

namespace parapipe {

/// Records which node produces and which nodes read each tensor of a model's main graph. A node is
/// identified by its position in the graph.
struct GraphIndex {
  /// Throws InputError if two nodes produce the same tensor.
  explicit GraphIndex(const onnx::GraphProto& graph);

  /// Returns the node that produces `tensor`, or kNone for a graph input or an initializer.
  int producer(const std::string& tensor) const;
  const std::vector<int>& readers(const std::string& tensor) const;

  /// For each node, the tensors that it reads, each listed once. Besides its inputs, these include
  /// the outer tensors that its bodies use, if it is an If, a Loop or a Scan.
  std::vector<std::vector<std::string>> reads;

 private:
  std::unordered_map<std::string, int> producers_;
  std::unordered_map<std::string, std::vector<int>> readers_;
};

/// Returns, for each node, whether it gives the same values in every frame: it depends on no input
/// and draws no random numbers. The graph must be in topological order.
std::vector<bool> find_constant_nodes(const onnx::ModelProto& model, const GraphIndex& index);

/// These recognise QuantizeLinear and DequantizeLinear, in ONNX's domain or in ONNX Runtime's.
bool is_quantize(const onnx::NodeProto& node);
bool is_dequantize(const onnx::NodeProto& node);

/// Returns the names of the graph's initializers, including the sparse ones.
std::vector<std::string> initializer_names(const onnx::GraphProto& graph);

}  // namespace parapipe
