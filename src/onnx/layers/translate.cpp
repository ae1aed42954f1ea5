#include "onnx/layers/translate.h"

#include <set>

#include "onnx/layers/fusion.h"
#include "onnx/layers/translation.h"

namespace parapipe::layers {
namespace {

/// Before this opset, arithmetic did not broadcast as it does now.
constexpr int64_t kOldestOpset = 7;

NodeRules all_node_rules() {
  NodeRules rules = window_layers();
  rules.merge(arithmetic_layers());
  rules.merge(shape_layers());
  return rules;
}

/// Integers are held as floats, on which their own arithmetic would neither wrap nor round. So they
/// may only be moved, compared or turned into real numbers. This adds the node's results to
/// `integers` if that is what they are.
void follow_integers(const Translation& at, std::set<std::string>& integers) {
  static const NodeRules moving = shape_layers();
  const onnx::NodeProto& node = at.node();
  const std::string& type = node.op_type();
  const bool reads_integers = std::ranges::any_of(
      node.input(), [&](const std::string& tensor) { return integers.contains(tensor); });
  if (type == "DequantizeLinear" || type == "Cast") return;

  const bool interpolates = type == "Resize" || type == "Upsample";
  const bool keeps_whole_numbers = (moving.contains(type) && !interpolates) || type == "MaxPool";
  at.require(!reads_integers || keeps_whole_numbers, "it is not covered for integers");
  if (reads_integers || type == "QuantizeLinear") {
    integers.insert(node.output().begin(), node.output().end());
  }
}

}  // namespace

Network translate(const OnnxModel& piece) {
  static const NodeRules rules = all_node_rules();

  Translation translation(piece);
  std::set<std::string> integers;
  for (const onnx::ValueInfoProto& input : piece.proto.graph().input()) {
    if (!is_floating(tensor_type_of(input.type())->type)) integers.insert(input.name());
  }

  for (const onnx::NodeProto& node : piece.proto.graph().node()) {
    translation.turn_to(node);
    const auto rule = rules.find(node.op_type());
    translation.require(rule != rules.end() && is_standard(node, node.op_type()) &&
                            translation.opset() >= kOldestOpset,
                        "it is not covered");
    translation.require(node.output_size() == 1 || node.op_type() == "Split",
                        "only its first output is covered");
    follow_integers(translation, integers);
    rule->second(translation);
  }

  Network network = std::move(translation).finish();
  fuse_layers(network);
  return network;
}

}  // namespace parapipe::layers
