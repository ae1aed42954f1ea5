#include "backends/onnxruntime/sliced_inference.h"

#include <unordered_map>
#include <unordered_set>

#include "backends/onnxruntime/session.h"
#include "base/clock.h"
#include "onnx/graph_index.h"

namespace parapipe::ort {

FixedTypes infer_in_slices(const Library& library, const OnnxModel& model) {
  // Each slice gets the model's opsets and functions around a graph of its own.
  OnnxModel slice = with_weights_as_inputs(model);
  onnx::GraphProto whole;
  whole.Swap(slice.proto.mutable_graph());
  const GraphIndex index(whole);

  std::unordered_map<std::string, onnx::TypeProto> known;
  for (const onnx::ValueInfoProto& input : whole.input()) known[input.name()] = input.type();
  std::unordered_map<std::string, const onnx::TensorProto*> constants;
  for (const onnx::TensorProto& tensor : whole.initializer()) constants[tensor.name()] = &tensor;

  FixedTypes types;
  for (int first = 0; first < whole.node_size(); first += kNodesInASlice) {
    throw_if_interrupted();
    onnx::GraphProto& graph = *slice.proto.mutable_graph();
    graph.Clear();
    graph.set_name(whole.name());

    std::unordered_set<std::string> in_slice;
    for (int node = first; node < std::min(first + kNodesInASlice, whole.node_size()); ++node) {
      for (const std::string& tensor : index.reads[node]) {
        if (!in_slice.insert(tensor).second) continue;
        if (constants.contains(tensor)) {
          *graph.add_initializer() = *constants[tensor];
          continue;
        }
        onnx::ValueInfoProto& input = *graph.add_input();
        input.set_name(tensor);
        *input.mutable_type() = known[tensor];
      }

      *graph.add_node() = whole.node(node);
      for (const std::string& tensor : whole.node(node).output()) {
        if (!tensor.empty() && in_slice.insert(tensor).second) graph.add_output()->set_name(tensor);
      }
    }

    const Session session(library, slice, {.for_speed = false});
    for (int i = 0; i < graph.output_size(); ++i) {
      known[graph.output(i).name()] = session.output_type(i);
    }
    types.merge(session.output_types());
  }
  return types;
}

}  // namespace parapipe::ort
