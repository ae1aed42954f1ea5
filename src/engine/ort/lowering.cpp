#include "engine/ort/lowering.h"

#include <charconv>
#include <unordered_set>

#include "engine/ort/session.h"
#include "model/graph_index.h"
#include "model/normalise.h"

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

}  // namespace

OnnxModel tagged(const Model& model) {
  OnnxModel copy = *model.onnx;
  for (int op = 0; op < isize(model.operators); ++op) {
    for (const int node : model.operators[op].nodes) {
      tag(*copy.proto.mutable_graph()->mutable_node(node), model, op, node);
    }
  }
  return copy;
}

OnnxModel optimise(const Library& library, const Model& model,
                   const std::vector<std::string>& borders) {
  OnnxModel marked = tagged(model);
  onnx::GraphProto& graph = *marked.proto.mutable_graph();
  std::unordered_set<std::string> outputs;
  for (const auto& output : graph.output()) outputs.insert(output.name());
  for (const std::string& tensor : borders) {
    if (outputs.insert(tensor).second) graph.add_output()->set_name(tensor);
  }

  const ScratchFolder scratch;
  const Path file = scratch.path() / "optimised.onnx";
  {
    const Session session(library, marked, {.optimise = true, .for_speed = false, .save_as = file});
  }
  try {
    OnnxModel optimised = read_onnx(file);  // the weights stay mapped once their file is gone
    name_after_operators(*optimised.proto.mutable_graph(), model);
    normalise(optimised);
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
