#include "runtime/flipping_outputs.h"

#include <array>
#include <unordered_map>

#include "onnx/graph_index.h"
#include "onnx/nodes.h"

namespace parapipe {
namespace {

/// What rounding can do to a tensor, from the least to the most.
enum class Sensitivity { kExact, kRounded, kFlips };

bool is_floating_type(int64_t onnx_type) {
  const DTypeInfo* type = find_dtype(static_cast<int>(onnx_type));
  return type != nullptr && is_floating(type->type);
}

/// The element type that a node converts to, if it is such a node.
std::optional<int64_t> converted_type(const onnx::NodeProto& node) {
  if (is_dequantize(node)) return onnx::TensorProto::FLOAT;
  if (is_standard(node, "Cast")) return integer_attribute(node, "to", 0);
  return std::nullopt;
}

/// Whether this output of the node jumps where its floating-point inputs cross some value.
bool is_a_choice(const onnx::NodeProto& node, int output) {
  constexpr auto kChoices = std::to_array<std::string_view>(
      {"ArgMax", "ArgMin", "Hardmax", "NonMaxSuppression", "NonZero", "Equal", "Greater",
       "GreaterOrEqual", "Less", "LessOrEqual", "Round", "Floor", "Ceil", "Sign"});
  if (contains(kChoices, node.op_type())) return true;
  if (is_standard(node, "TopK") || is_standard(node, "MaxPool")) return output == 1;

  const std::optional<int64_t> type = converted_type(node);
  return type && !is_floating_type(*type);
}

std::unordered_map<std::string, Sensitivity> find_sensitivities(const Model& model) {
  const onnx::GraphProto& graph = model.onnx->proto.graph();
  const GraphIndex index(graph);

  std::unordered_map<std::string, Sensitivity> found;
  for (const Port& port : model.inputs) {
    if (is_floating(port.type)) found[port.name] = Sensitivity::kRounded;
  }
  for (const onnx::TensorProto& weight : graph.initializer()) {
    if (is_floating_type(weight.data_type())) found[weight.name()] = Sensitivity::kRounded;
  }

  for (int position = 0; position < graph.node_size(); ++position) {
    const onnx::NodeProto& node = graph.node(position);
    if (is_standard(node, "Shape") || is_standard(node, "Size")) continue;

    Sensitivity of_inputs = Sensitivity::kExact;
    if (is_floating_type(converted_type(node).value_or(0))) of_inputs = Sensitivity::kRounded;
    for (const std::string& tensor : index.reads[position]) {
      of_inputs = std::max(of_inputs, found[tensor]);
    }
    for (int output = 0; output < node.output_size(); ++output) {
      const bool flips = of_inputs == Sensitivity::kRounded && is_a_choice(node, output);
      found[node.output(output)] = flips ? Sensitivity::kFlips : of_inputs;
    }
  }
  return found;
}

}  // namespace

std::set<std::string> find_scores(const Model& model) {
  const onnx::GraphProto& graph = model.onnx->proto.graph();
  const GraphIndex index(graph);
  std::unordered_map<std::string, Sensitivity> found = find_sensitivities(model);

  std::set<std::string> scores;
  for (const onnx::NodeProto& node : graph.node()) {
    if (!is_a_choice(node, node.output_size() - 1)) continue;
    for (const std::string& tensor : node.input()) {
      if (found[tensor] == Sensitivity::kRounded && index.producer(tensor) != kNone)
        scores.insert(tensor);
    }
  }
  return scores;
}

std::set<std::string> find_flipping_outputs(const Model& model) {
  const onnx::GraphProto& graph = model.onnx->proto.graph();
  std::unordered_map<std::string, Sensitivity> found = find_sensitivities(model);

  // An integer that comes from floating-point values was chosen somewhere, perhaps in a function,
  // in a body or by quantising.
  std::set<std::string> flipping;
  for (const onnx::ValueInfoProto& output : graph.output()) {
    const std::optional<TensorType> type = tensor_type_of(output.type());
    const Sensitivity least =
        type && !is_floating(type->type) ? Sensitivity::kRounded : Sensitivity::kFlips;
    if (found[output.name()] >= least) flipping.insert(output.name());
  }
  return flipping;
}

}  // namespace parapipe
