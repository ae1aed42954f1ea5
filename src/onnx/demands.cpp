// Whether a size depends on the data is found by following the graph from its inputs. A Reshape to
// a shape that is computed from another tensor's shape is fixed, and one to a shape that is
// computed from a tensor's values is not.
#include "onnx/demands.h"

#include <tuple>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "onnx/graph_index.h"
#include "onnx/nodes.h"

namespace parapipe {
namespace {

/// What may differ in a tensor between two frames whose inputs have the same sizes. Each level
/// includes those before it.
enum class Varies { kNothing, kValues, kSize };

using VariesByName = std::unordered_map<std::string, Varies>;

Varies variation_of(const VariesByName& tensors, const std::string& name) {
  const auto found = tensors.find(name);
  return found == tensors.end() ? Varies::kNothing : found->second;
}

/// The inputs whose values decide the size of the node's result.
std::vector<int> inputs_that_set_size(const onnx::NodeProto& node) {
  static const std::map<std::string, std::vector<int>> by_type = {
      {"AffineGrid", {1}},
      {"BlackmanWindow", {0}},
      {"CenterCropPad", {1}},
      {"Col2Im", {1, 2}},
      {"Compress", {1}},
      {"ConstantOfShape", {0}},
      {"DFT", {1, 2}},
      {"Expand", {1}},
      {"HammingWindow", {0}},
      {"HannWindow", {0}},
      {"ImageDecoder", {0}},
      {"MaxUnpool", {2}},
      {"MelWeightMatrix", {0, 1}},
      {"NonMaxSuppression", {0, 1, 2, 3, 4}},
      {"NonZero", {0}},
      {"OneHot", {1}},
      {"Pad", {1, 3}},
      {"Range", {0, 1, 2}},
      {"Reshape", {1}},
      {"Resize", {1, 2, 3}},
      {"STFT", {1, 3}},
      {"Slice", {1, 2, 3, 4}},
      {"Split", {1}},
      {"SplitToSequence", {1}},
      {"Squeeze", {1}},
      {"Tile", {1}},
      {"TopK", {1}},
      {"Unique", {0}},
      {"Unsqueeze", {1}},
      {"Upsample", {1}}};
  if (node.op_type().starts_with("Reduce")) return {1};
  const auto found = by_type.find(node.op_type());
  return found == by_type.end() ? std::vector<int>{} : found->second;
}

/// Whether no accelerator has the node, whatever it is given: it searches for a number of results,
/// or makes or reads sequences, optional values, maps or strings.
bool is_only_for_general_processors(const onnx::NodeProto& node) {
  static const std::set<std::string> types = {
      "Compress", "ConcatFromSequence", "ImageDecoder",    "NonMaxSuppression", "NonZero",
      "Unique",   "RegexFullMatch",     "SplitToSequence", "TfIdfVectorizer"};
  const std::string& type = node.op_type();
  if (types.contains(type) || node.domain() == "ai.onnx.ml") return true;
  if (type.starts_with("Sequence") || type.starts_with("Optional") || type.starts_with("String")) {
    return true;
  }

  if (type == "Cast") return integer_attribute(node, "to", 0) == onnx::TensorProto::STRING;
  const auto is_text = [](const onnx::AttributeProto& value) {
    return value.name().starts_with("value_string") ||
           value.t().data_type() == onnx::TensorProto::STRING;
  };
  return type == "Constant" && std::ranges::any_of(node.attribute(), is_text);
}

void add_demands(const Demands& more, Demands& demands) {
  demands.node_types.insert(more.node_types.begin(), more.node_types.end());
  demands.functions.insert(more.functions.begin(), more.functions.end());
  if (more.needs_general_processor) demands.needs_general_processor = true;
}

/// Follows nodes in their order, into their bodies and the local functions that they call.
class DemandWalk {
 public:
  explicit DemandWalk(const onnx::ModelProto& model) {
    for (const onnx::FunctionProto& function : model.functions()) {
      functions_[{function.domain(), function.name(), function.overload()}] = &function;
    }
  }

  /// Adds the node's demands, and enters its outputs in `tensors`.
  void visit(const onnx::NodeProto& node, VariesByName& tensors, Demands& demands) {
    std::vector<Varies> inputs;
    for (const std::string& name : node.input()) inputs.push_back(variation_of(tensors, name));

    std::vector<Varies> outputs;
    const auto function = functions_.find({node.domain(), node.op_type(), node.overload()});
    if (function != functions_.end()) {
      const Call& call = follow_call(*function->second, inputs);
      add_demands(call.demands, demands);
      outputs = call.outputs;
    } else {
      demands.node_types.insert(node.op_type());
      const Varies result = std::max(variation_of_result(node, inputs),
                                     follow_bodies(node, inputs, tensors, demands));
      outputs.assign(node.output_size(), result);
      if (result == Varies::kSize || contains(inputs, Varies::kSize) ||
          is_only_for_general_processors(node)) {
        demands.needs_general_processor = true;
      }
    }

    for (int i = 0; i < std::min(node.output_size(), isize(outputs)); ++i) {
      if (!node.output(i).empty()) tensors[node.output(i)] = outputs[i];
    }
  }

 private:
  struct Call {
    Demands demands;
    std::vector<Varies> outputs;
  };

  static Varies variation_of_result(const onnx::NodeProto& node,
                                    const std::vector<Varies>& inputs) {
    if (inputs.empty()) return Varies::kNothing;
    for (const int input : inputs_that_set_size(node)) {
      if (input < isize(inputs) && inputs[input] != Varies::kNothing) return Varies::kSize;
    }

    const Varies most = std::ranges::max(inputs);
    if (node.op_type() == "Shape" || node.op_type() == "Size") {
      return most == Varies::kSize ? Varies::kValues : Varies::kNothing;
    }
    // However many elements it writes, a scatter's result has the size of its first input.
    if (node.op_type().starts_with("Scatter") && inputs.front() != Varies::kSize) {
      return std::min(most, Varies::kValues);
    }
    return most;
  }

  /// Returns how the bodies' results vary. Two branches are taken to give results of one size.
  Varies follow_bodies(const onnx::NodeProto& node, const std::vector<Varies>& inputs,
                       VariesByName& tensors, Demands& demands) {
    Varies result = Varies::kNothing;
    for_each_subgraph(node, [&](const onnx::GraphProto& body) {
      demands.needs_general_processor = true;

      // A loop's second input and its body's first output say whether to go on.
      const bool is_loop = node.op_type() == "Loop" && inputs.size() >= 2 && body.input_size() >= 2;
      const Varies given = contains(inputs, Varies::kSize) ? Varies::kSize : Varies::kValues;
      for (const auto& input : body.input()) tensors[input.name()] = given;
      if (is_loop) tensors[body.input(1).name()] = inputs[1];

      for (const onnx::NodeProto& inner : body.node()) visit(inner, tensors, demands);
      for (const auto& output : body.output()) {
        result = std::max(result, variation_of(tensors, output.name()));
      }

      // The outputs beyond those that a loop carries have a row for each of its rounds.
      if (!is_loop || body.output_size() < body.input_size()) return;
      const Varies goes_on = variation_of(tensors, body.output(0).name());
      if (std::max({inputs[0], inputs[1], goes_on}) != Varies::kNothing) result = Varies::kSize;
    });
    return result;
  }

  /// Calls with the same variation of their inputs are followed only once.
  const Call& follow_call(const onnx::FunctionProto& function, const std::vector<Varies>& inputs) {
    const auto [entry, is_new] = calls_.try_emplace({&function, inputs});
    if (!is_new) return entry->second;

    VariesByName tensors;
    for (int i = 0; i < std::min(function.input_size(), isize(inputs)); ++i) {
      tensors[function.input(i)] = inputs[i];
    }
    Call call{.demands = {.functions = {function.name()}}};
    for (const onnx::NodeProto& node : function.node()) visit(node, tensors, call.demands);
    for (const std::string& name : function.output()) {
      call.outputs.push_back(variation_of(tensors, name));
    }
    return entry->second = std::move(call);
  }

  /// By domain, name and overload.
  std::map<std::tuple<std::string, std::string, std::string>, const onnx::FunctionProto*>
      functions_;
  std::map<std::pair<const onnx::FunctionProto*, std::vector<Varies>>, Call> calls_;
};

/// The main graph's tensors of numbers. Its other values are strings, sequences and the like.
std::unordered_set<std::string> tensors_of_numbers(const onnx::GraphProto& graph,
                                                   const std::map<std::string, TensorType>& types) {
  std::unordered_set<std::string> names;
  for (const auto& [name, type] : types) names.insert(name);
  for (const std::string& name : initializer_names(graph)) names.insert(name);
  for (const onnx::TensorProto& weight : graph.initializer()) {
    if (weight.data_type() == onnx::TensorProto::STRING) names.erase(weight.name());
  }
  return names;
}

}  // namespace

std::vector<Demands> find_demands(const Model& model,
                                  const std::map<std::string, TensorType>& types,
                                  const FixedTypes& fixed_types) {
  const onnx::GraphProto& graph = model.onnx->proto.graph();
  const std::unordered_set<std::string> numbers = tensors_of_numbers(graph, types);
  const auto is_other_value = [&](const std::string& name) {
    return !name.empty() && !numbers.contains(name);
  };
  // A size that varied may become fixed again, as after a sum over the axis that varies.
  const auto has_fixed_size = [&](const std::string& name) {
    if (types.contains(name) && types.at(name).shape.empty()) return true;
    const auto found = fixed_types.find(name);
    return found != fixed_types.end() && !found->second.shape.empty() &&
           !contains(found->second.shape, -1);
  };

  DemandWalk walk(model.onnx->proto);
  VariesByName tensors;
  for (const Port& input : model.inputs) tensors[input.name] = Varies::kValues;
  std::vector<Demands> by_node;
  for (const onnx::NodeProto& node : graph.node()) {
    Demands& demands = by_node.emplace_back();
    walk.visit(node, tensors, demands);
    if (std::ranges::any_of(node.input(), is_other_value) ||
        std::ranges::any_of(node.output(), is_other_value)) {
      demands.needs_general_processor = true;
    }
    for (const std::string& name : node.output()) {
      if (has_fixed_size(name)) tensors[name] = std::min(tensors[name], Varies::kValues);
    }
  }

  std::vector<Demands> by_operator(model.operators.size());
  for (int op = 0; op < isize(by_operator); ++op) {
    for (const int node : model.operators[op].nodes) add_demands(by_node[node], by_operator[op]);
  }
  return by_operator;
}

}  // namespace parapipe
