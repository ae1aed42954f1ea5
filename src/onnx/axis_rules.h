// The rules for splitting one ONNX node. For each type of node, they say along which axes its
// result can be divided into parts, and which positions of each input a part then reads.
//
// Plans that users have saved rely on these rules. A rule may be added or widened, but it must
// never stop allowing a split that it once allowed.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "formats/division.h"
#include "onnx/sized_graph.h"

namespace parapipe {

/// Adds a list of integers to the graph as a constant, and returns its name.
using AddIntegers = std::function<std::string(const std::vector<int64_t>&)>;

/// Says how one node can be split along one axis of its result.
struct AxisRule {
  /// What the axis means to the node. See Division::by.
  std::string by;
  /// Parts must begin at multiples of this.
  int64_t step = 1;
  /// For each input of the node, the positions that a part reads. An entry holds nothing if every
  /// part reads that input whole.
  std::vector<std::optional<Reach>> inputs;
  /// Adjusts a copy of the node so that it computes only the given span, for example by changing a
  /// convolution's padding. The copy's inputs have already been narrowed. This is empty if
  /// narrowing them is enough.
  std::function<void(onnx::NodeProto&, Span, const AddIntegers&)> adjust;
};

/// Returns the rule for splitting `node` along `axis` of its result. Returns nothing unless all of
/// the node's outputs can be divided along that axis and its size is fixed.
std::optional<AxisRule> rule_for(const SizedGraph& graph, const onnx::NodeProto& node, int axis);

/// Whether a QuantizeLinear or a DequantizeLinear treats all elements alike, in every frame.
bool has_one_scale(const SizedGraph& graph, const onnx::NodeProto& node);

}  // namespace parapipe
