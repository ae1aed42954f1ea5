#include "backends/onnxruntime/bodies.h"

#include <unordered_set>

#include "base/base.h"
#include "onnx/nodes.h"

namespace parapipe::ort {
namespace {

/// Appends `suffix` to the name of each tensor that the body itself defines.
void add_suffix_to_own_tensors(onnx::GraphProto& body, const std::string& suffix) {
  Renames renames;
  const auto rename = [&](std::string* name) {
    if (name->empty()) return;  // an optional output that is left out
    renames[*name] = *name + suffix;
    *name += suffix;
  };
  for (auto& input : *body.mutable_input()) rename(input.mutable_name());
  for (auto& weight : *body.mutable_initializer()) rename(weight.mutable_name());
  for (auto& sparse : *body.mutable_sparse_initializer()) {
    rename(sparse.mutable_values()->mutable_name());
  }
  for (onnx::NodeProto& node : *body.mutable_node()) {
    for (std::string& output : *node.mutable_output()) rename(&output);
  }

  rename_reads(body, renames);
  for (auto* list : {body.mutable_output(), body.mutable_value_info()}) {
    for (onnx::ValueInfoProto& value : *list) {
      if (renames.contains(value.name())) value.set_name(renames[value.name()]);
    }
  }
}

}  // namespace

void remove_repeated_body_initializers(onnx::GraphProto& graph) {
  change_bodies(graph, [](onnx::GraphProto& body) {
    std::unordered_set<std::string> seen;
    google::protobuf::RepeatedPtrField<onnx::TensorProto> kept;
    for (onnx::TensorProto& weight : *body.mutable_initializer()) {
      if (seen.insert(weight.name()).second) kept.Add(std::move(weight));
    }
    body.mutable_initializer()->Swap(&kept);
  });
}

void make_body_names_unique(onnx::GraphProto& graph) {
  // Inner bodies come first, so an outer body's renaming meets no inner tensor of the same name.
  int bodies = 0;
  change_bodies(graph, [&](onnx::GraphProto& body) {
    add_suffix_to_own_tensors(body, fmt::format(" #body{}", bodies++));
  });
}

}  // namespace parapipe::ort
