#include "backends/onnxruntime/optimiser.h"

#include <unordered_set>

#include "backends/onnxruntime/blocked_elementwise.h"
#include "backends/onnxruntime/blocked_graph.h"
#include "backends/onnxruntime/blocked_ports.h"
#include "backends/onnxruntime/blocked_rows.h"
#include "backends/onnxruntime/bodies.h"
#include "backends/onnxruntime/operator_tags.h"
#include "backends/onnxruntime/session.h"
#include "base/dtype.h"
#include "onnx/graph_index.h"
#include "onnx/nodes.h"
#include "onnx/normalise.h"

namespace parapipe::ort {
namespace {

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

/// The model as the optimiser should see it. A tensor that is an output cannot be fused away.
OnnxModel with_borders_as_outputs(const Model& model, const OperatorTags& tags,
                                  const Borders& borders) {
  OnnxModel marked = *model.onnx;
  onnx::GraphProto& graph = *marked.proto.mutable_graph();
  tags.tag_original(graph);
#if defined(__x86_64__)
  make_activations_unsigned(graph, model.outputs);
#endif

  std::unordered_set<std::string> outputs;
  for (const auto& output : graph.output()) outputs.insert(output.name());
  for (const std::string& tensor : borders.tensors) {
    if (outputs.insert(tensor).second) graph.add_output()->set_name(tensor);
  }
  mark_row_gathers(marked.proto, model);
  mark_blocked_inputs(graph, borders.shared_ports);
  return marked;
}

OnnxModel run_optimisers(const Library& library, const OnnxModel& model) {
  const ScratchFolder scratch;
  const Path file = scratch.path() / "optimised.onnx";
  try {
    {
      const Session saves(library, model, {.optimise = true, .for_speed = false, .save_as = file});
    }
    return read_onnx(file);  // the weights stay mapped once their file is gone
  } catch (const Error& error) {
    fail("ONNX Runtime could not save the optimised model, for which TMPDIR must have room: {}",
         error.what());
  }
}

/// A tensor is blocked from a node of the blocked domain on, until a ReorderOutput ends that.
std::map<std::string, Layout> find_blocked_tensors(const onnx::GraphProto& graph,
                                                   const std::vector<std::string>& inputs) {
  std::map<std::string, Layout> layouts;
  for (const std::string& input : inputs) layouts[input] = Layout::kChannelBlocks;
  const auto has_layout = [&](const std::string& tensor) { return layouts.contains(tensor); };
  for (const onnx::NodeProto& node : graph.node()) {
    const bool is_in_domain = node.domain() == kBlockedDomain;
    if (is_in_domain && node.op_type() == "ReorderOutput") continue;
    if (!is_in_domain && std::ranges::none_of(node.input(), has_layout)) continue;
    for (const std::string& tensor : node.output()) layouts[tensor] = Layout::kChannelBlocks;
  }
  return layouts;
}

/// Loads the piece only to ask for its types.
std::vector<onnx::TypeProto> infer_outputs(const Library& library, const OnnxModel& piece) {
  const Session session(library, with_weights_as_inputs(piece), {.for_speed = false});
  std::vector<onnx::TypeProto> types;
  types.reserve(session.outputs().size());
  for (int i = 0; i < isize(session.outputs()); ++i) types.push_back(session.output_type(i));
  return types;
}

}  // namespace

OptimisedModel optimise(const Library& library, const Model& model, const Borders& borders) {
  const OperatorTags tags(model);
  OptimisedModel optimised{run_optimisers(library, with_borders_as_outputs(model, tags, borders))};
  OnnxModel& graph = optimised.graph;

  remove_repeated_body_initializers(*graph.proto.mutable_graph());
  make_body_names_unique(*graph.proto.mutable_graph());
  std::vector<std::string> blocked_inputs;
  try {
    keep_elementwise_blocked(library, graph);
    gather_blocked_rows(library, graph.proto, model);
    blocked_inputs = make_ports_blocked(graph.proto, borders.shared_ports);
    normalise(graph);
  } catch (const InputError& error) {
    fail("cannot rewrite the model that ONNX Runtime optimised: {}", error.what());
  }
  tags.tag_optimised(*graph.proto.mutable_graph());

  optimised.layouts = find_blocked_tensors(graph.proto.graph(), blocked_inputs);
  optimised.infer_outputs = [&library](const OnnxModel& piece) {
    return infer_outputs(library, piece);
  };
  return optimised;
}

}  // namespace parapipe::ort
