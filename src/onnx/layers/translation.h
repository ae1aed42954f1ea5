// The state of one translation, as the rule for a single node sees it.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <unordered_map>

#include "base/base.h"
#include "onnx/layers/network.h"
#include "onnx/nodes.h"
#include "onnx/onnx_model.h"

namespace parapipe::layers {

/// Wherever a method takes an `input` or an `output`, that is a position among those of the current
/// node. All of them throw RunError, naming that node, if it is not as they need it.
class Translation {
 public:
  /// Begins with the piece's inputs. The piece must outlive this.
  explicit Translation(const OnnxModel& piece);

  void turn_to(const onnx::NodeProto& node) { node_ = &node; }

  /// Adds the piece's outputs.
  Network finish() &&;

  const onnx::NodeProto& node() const { return *node_; }
  int64_t opset() const { return opset_; }
  void require(bool holds, std::string_view problem) const;

  // The node's inputs.

  bool has_input(int input) const;
  bool is_constant(int input) const { return constants_.contains(node_->input(input)); }

  /// The operand of an input that is not constant, and its sizes.
  int operand(int input) const;
  Sizes sizes(int input) const { return sizes_of(operand(input)); }
  Sizes sizes_of(int operand) const { return network_.sizes(operand); }

  const Tensor& constant(int input) const;
  Constant floats(int input) const;
  std::vector<int64_t> integers(int input) const;
  double scalar(int input) const;

  /// A constant input as one value for each of `count` channels. A single value is repeated.
  Constant per_channel(int input, int64_t count) const;

  /// A list that newer opsets give as this input, and older ones as an attribute.
  std::vector<int64_t> list(int input, std::string_view attribute) const;

  /// An axis of a tensor of this rank, where a negative one counts from the end.
  int axis(int64_t given, int rank) const;

  // The node's results.

  int add_constant(Sizes sizes, Constant values);

  /// Appends a layer, and returns the operand of its result. With no inputs of its own, the layer
  /// reads the node's first.
  int add_layer(Layer layer, Sizes result);

  void set_output(int operand, int output = 0) { operands_[node_->output(output)] = operand; }

  /// For the usual node, which is a single layer.
  void emit(Layer layer, Sizes result) {
    set_output(add_layer(std::move(layer), std::move(result)));
  }

 private:
  const onnx::GraphProto& graph_;
  int64_t opset_;
  const onnx::NodeProto* node_ = nullptr;
  std::map<std::string, Tensor> constants_;
  std::unordered_map<std::string, int> operands_;
  Network network_;
};

/// Translates the current node.
using NodeRule = void (*)(Translation&);

/// By the type of node. Each list is in the file of the same name.
using NodeRules = std::map<std::string, NodeRule>;
NodeRules window_layers();
NodeRules arithmetic_layers();
NodeRules shape_layers();

}  // namespace parapipe::layers
