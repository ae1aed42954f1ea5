#include "backends/onnxruntime/lowering.h"

#include <charconv>
#include <unordered_set>

#include "backends/onnxruntime/blocked_elementwise.h"
#include "backends/onnxruntime/blocked_rows.h"
#include "backends/onnxruntime/session.h"
#include "base/dtype.h"
#include "onnx/graph_index.h"
#include "onnx/normalise.h"

namespace parapipe::ort {
namespace {

/// Precedes an operator's number in a node's name. Optimisers add to names but seldom cut them.
constexpr std::string_view kTag = " #op";

void tag(onnx::NodeProto& node, const Model& model, int op, int position) {
  std::string name = model.operators[op].name;
  // The profiler writes names into JSON as they are.
  std::ranges::replace_if(
      name, [](unsigned char c) { return c < ' ' || c == '"' || c == '\\'; }, '_');
  node.set_name(fmt::format("{}{}{}.{}", name, kTag, op, position));
}

/// An optimised node shows its origin in its name, or else in its output's. The rest are helpers,
/// such as ReorderInput, and go with their first reader.
void name_after_operators(onnx::GraphProto& graph, const Model& model) {
  std::unordered_map<std::string, int> maker;
  for (int op = 0; op < isize(model.operators); ++op) {
    for (const int node : model.operators[op].nodes) {
      for (const auto& tensor : model.onnx->proto.graph().node(node).output()) maker[tensor] = op;
    }
  }
  maker.erase("");
  const auto maker_of = [&](const std::string& tensor) {
    const auto found = maker.find(tensor);
    return found == maker.end() ? kNone : found->second;
  };
  const GraphIndex index(graph);
  for (int position = graph.node_size() - 1; position >= 0; --position) {
    onnx::NodeProto& node = *graph.mutable_node(position);
    int op = operator_in(node.name());
    // A node in the blocked layout is named after the tensor that it stands for.
    for (const std::string_view suffix : {"_nchwc", "_bn_nchwc", "_mul_nchwc"}) {
      const size_t at = node.name().rfind(suffix);
      if (op == kNone && at != std::string::npos) op = maker_of(node.name().substr(0, at));
    }
    for (const std::string& tensor : node.output()) {
      if (op == kNone) op = maker_of(tensor);
      if (op == kNone && !index.readers(tensor).empty()) {
        op = operator_in(graph.node(index.readers(tensor).front()).name());
      }
    }
    const int last = isize(model.operators) - 1;
    tag(node, model, op == kNone ? last : std::min(op, last), position);
  }
}

/// On x86, ONNX Runtime's integer kernels take uint8 activations. It shifts an int8 tensor with one
/// reader to uint8 by itself, but not one that is an output, as every border is; its neighbours
/// would then run in float. So the same tensors are shifted here, which changes no value.
[[maybe_unused]] void make_activations_unsigned(onnx::GraphProto& graph,
                                                const std::vector<std::string>& outputs) {
  const GraphIndex index(graph);
  std::unordered_map<std::string, int> signed_zeros;
  for (const onnx::TensorProto& tensor : graph.initializer()) {
    if (tensor.data_type() != onnx::TensorProto::INT8 || tensor.dims_size() > 1) continue;
    if (tensor.dims_size() == 0 || tensor.dims(0) == 1) {
      signed_zeros[tensor.name()] = static_cast<int>(element(tensor_from_proto(tensor), 0));
    }
  }
  const auto has_signed_zero = [&](const onnx::NodeProto& node) {
    return node.input_size() == 3 && signed_zeros.contains(node.input(2));
  };
  std::unordered_set<std::string> shifted;
  for (onnx::NodeProto& quantize : *graph.mutable_node()) {
    if (!is_quantize(quantize) || !has_signed_zero(quantize)) continue;
    const std::string& tensor = quantize.output(0);
    if (index.readers(tensor).size() != 1 || contains(outputs, tensor)) continue;
    onnx::NodeProto& dequantize = *graph.mutable_node(index.readers(tensor).front());
    if (!is_dequantize(dequantize) || !has_signed_zero(dequantize) ||
        dequantize.input(0) != tensor ||
        index.readers(dequantize.output(0)).size() +
                (contains(outputs, dequantize.output(0)) ? 1 : 0) >
            1) {
      continue;
    }
    for (onnx::NodeProto* node : {&quantize, &dequantize}) {
      const std::string zero = node->input(2) + " as uint8";
      if (shifted.insert(zero).second) {
        onnx::TensorProto& added = *graph.add_initializer();
        added.set_name(zero);
        added.set_data_type(onnx::TensorProto::UINT8);
        added.add_int32_data(signed_zeros[node->input(2)] + 128);
      }
      node->set_input(2, zero);
    }
    for (onnx::AttributeProto& attribute : *quantize.mutable_attribute()) {
      if (attribute.name() == "output_dtype") attribute.set_i(onnx::TensorProto::UINT8);
    }
    shifted.insert(tensor);
  }
  for (onnx::ValueInfoProto& value : *graph.mutable_value_info()) {
    if (!shifted.contains(value.name())) continue;
    value.mutable_type()->mutable_tensor_type()->set_elem_type(onnx::TensorProto::UINT8);
  }
}

}  // namespace

OnnxModel ready_to_cut(const Model& model) {
  OnnxModel copy = *model.onnx;
  for (int op = 0; op < isize(model.operators); ++op) {
    for (const int node : model.operators[op].nodes) {
      tag(*copy.proto.mutable_graph()->mutable_node(node), model, op, node);
    }
  }
#if defined(__x86_64__)
  make_activations_unsigned(*copy.proto.mutable_graph(), model.outputs);
#endif
  return copy;
}

OnnxModel optimise(const Library& library, const Model& model,
                   const std::vector<std::string>& borders) {
  OnnxModel marked = ready_to_cut(model);
  onnx::GraphProto& graph = *marked.proto.mutable_graph();
  std::unordered_set<std::string> outputs;
  for (const auto& output : graph.output()) outputs.insert(output.name());
  for (const std::string& tensor : borders) {
    if (outputs.insert(tensor).second) graph.add_output()->set_name(tensor);
  }

  mark_row_gathers(marked.proto, model);

  const ScratchFolder scratch;
  const Path file = scratch.path() / "optimised.onnx";
  {
    const Session session(library, marked, {.optimise = true, .for_speed = false, .save_as = file});
  }
  try {
    OnnxModel optimised = read_onnx(file);  // the weights stay mapped once their file is gone
    keep_elementwise_blocked(library, optimised);
    gather_blocked_rows(library, optimised.proto, model);
    normalise(optimised);
    name_after_operators(*optimised.proto.mutable_graph(), model);
    return optimised;
  } catch (const InputError& error) {
    fail("cannot read back the optimised model: {}", error.what());
  }
}

int operator_in(std::string_view node_name) {
  const size_t at = node_name.rfind(kTag);
  if (at == std::string_view::npos) return kNone;
  int op = kNone;
  std::from_chars(node_name.data() + at + kTag.size(), node_name.data() + node_name.size(), op);
  return std::max(op, kNone);
}

}  // namespace parapipe::ort
