#include "onnx/unrounded_sums.h"

#include "base/base.h"
#include "onnx/graph_index.h"
#include "onnx/nodes.h"

namespace parapipe {
namespace {

/// From this version on, a tensor may be dequantised to another type than it was quantised from.
constexpr int64_t kFirstOpsetWithOtherRealTypes = 19;

/// If `addend` is a convolution's result that was quantised and dequantised, returns that result.
std::optional<std::string> convolution_behind(const std::string& addend,
                                              const onnx::GraphProto& graph,
                                              const GraphIndex& index) {
  std::string tensor = addend;
  for (const auto is_expected : {is_dequantize, is_quantize}) {
    const int node = index.producer(tensor);
    if (node == kNone || !is_expected(graph.node(node))) return std::nullopt;
    tensor = graph.node(node).input(0);
  }
  const int node = index.producer(tensor);
  if (node == kNone || !is_standard(graph.node(node), "Conv")) return std::nullopt;
  return tensor;
}

/// Adds nodes that clip `exact` to the range of `rounded`, and returns the name of their result.
/// Wherever quantising saturates, an end of that range is the limit of the integers.
std::string add_clipping(onnx::ModelProto& model, std::string exact, const std::string& rounded,
                         const std::string& prefix) {
  const auto add = [&](const std::string& type, const std::vector<std::string>& inputs) {
    return add_node(*model.mutable_graph(), type, inputs, prefix + type).output(0);
  };
  if (default_opset(model) >= kFirstOpsetWithOtherRealTypes) {
    exact = add("CastLike", {exact, rounded});
  }
  const std::string raised = add("Max", {exact, add("ReduceMin", {rounded})});
  return add("Min", {raised, add("ReduceMax", {rounded})});
}

}  // namespace

OnnxModel with_unrounded_sums(const OnnxModel& model) {
  const onnx::GraphProto& graph = model.proto.graph();
  const GraphIndex index(graph);

  OnnxModel changed = model;
  for (int position = 0; position < graph.node_size(); ++position) {
    const onnx::NodeProto& sum = graph.node(position);
    if (!is_standard(sum, "Add")) continue;

    for (int side = 0; side < sum.input_size(); ++side) {
      const std::optional<std::string> exact = convolution_behind(sum.input(side), graph, index);
      if (!exact) continue;

      const std::string prefix = fmt::format("{}, unrounded addend {}: ", sum.output(0), side);
      const std::string clipped = add_clipping(changed.proto, *exact, sum.input(side), prefix);
      changed.proto.mutable_graph()->mutable_node(position)->set_input(side, clipped);
    }
  }
  return changed;
}

}  // namespace parapipe
