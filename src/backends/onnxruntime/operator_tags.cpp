#include "backends/onnxruntime/operator_tags.h"

#include <charconv>

#include "base/base.h"
#include "onnx/graph_index.h"

namespace parapipe::ort {
namespace {

constexpr std::string_view kTagPrefix = " #op";

}  // namespace

OperatorTags::OperatorTags(const Model& model) : model_(model) {
  const onnx::GraphProto& graph = model.onnx->proto.graph();
  for (int op = 0; op < isize(model.operators); ++op) {
    for (const int node : model.operators[op].nodes) {
      for (const std::string& tensor : graph.node(node).output()) producers_[tensor] = op;
    }
  }
  producers_.erase("");
}

void OperatorTags::tag_original(onnx::GraphProto& graph) const {
  for (int op = 0; op < isize(model_.operators); ++op) {
    for (const int node : model_.operators[op].nodes) tag(*graph.mutable_node(node), op, node);
  }
}

// A node shows its origin in its name, or else in that of an output. The rest were added for their
// readers, as a change of layout is, and go with the first of those. Going backwards means that a
// reader has its tag by then.
void OperatorTags::tag_optimised(onnx::GraphProto& graph) const {
  const GraphIndex index(graph);
  for (int position = graph.node_size() - 1; position >= 0; --position) {
    onnx::NodeProto& node = *graph.mutable_node(position);

    int op = operator_named_in(node.name());
    for (const std::string& tensor : node.output()) {
      if (op == kNone) op = producer_of(tensor);
      if (op == kNone && !index.readers(tensor).empty()) {
        op = operator_named_in(graph.node(index.readers(tensor).front()).name());
      }
    }
    tag(node, op == kNone ? isize(model_.operators) - 1 : op, position);
  }
}

int OperatorTags::operator_named_in(std::string_view node_name) const {
  int op = kNone;
  if (const size_t at = node_name.rfind(kTagPrefix); at != std::string_view::npos) {
    std::from_chars(node_name.data() + at + kTagPrefix.size(), node_name.data() + node_name.size(),
                    op);
  }
  if (op >= 0 && op < isize(model_.operators)) return op;

  // A node that moves to the blocked layout loses its name, and is called after its output.
  for (const std::string_view suffix : {"_nchwc", "_bn_nchwc", "_mul_nchwc"}) {
    const size_t at = node_name.rfind(suffix);
    op = at == std::string_view::npos ? kNone : producer_of(std::string(node_name.substr(0, at)));
    if (op != kNone) return op;
  }
  return kNone;
}

void OperatorTags::tag(onnx::NodeProto& node, int op, int position) const {
  // The profiler writes names into JSON without escaping them.
  std::string name = model_.operators[op].name;
  std::ranges::replace_if(
      name, [](unsigned char c) { return c < ' ' || c == '"' || c == '\\'; }, '_');
  node.set_name(fmt::format("{}{}{}.{}", name, kTagPrefix, op, position));
}

int OperatorTags::producer_of(const std::string& tensor) const {
  const auto found = producers_.find(tensor);
  return found == producers_.end() ? kNone : found->second;
}

}  // namespace parapipe::ort
