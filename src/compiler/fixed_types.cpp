#include "compiler/fixed_types.h"

#include "base/base.h"
#include "onnx/nodes.h"

namespace parapipe {
namespace {

/// The types as a list of ONNX's own declarations, which the cache can hold as they are.
onnx::GraphProto infer_all_types(const Model& model, Inspector& inspector) {
  const onnx::GraphProto& graph = model.onnx->proto.graph();

  std::vector<std::string> tensors;
  for (const onnx::NodeProto& node : graph.node()) {
    std::ranges::copy(node.output(), std::back_inserter(tensors));
  }
  std::erase(tensors, "");
  if (tensors.empty() || graph.node_size() > kMostInspectedNodes) return {};

  onnx::GraphProto declarations;
  try {
    for (const auto& [tensor, type] : inspector.infer_types(tensors)) {
      if (const auto numeric = tensor_type_of(type)) {
        declare(*declarations.add_value_info(), tensor, *numeric);
      }
    }
  } catch (const InputError&) {
    return {};  // the model may still load with only its own outputs
  }
  return declarations;
}

}  // namespace

FixedTypes find_fixed_types(const Model& model, Inspector& inspector, const DiskCache& cache,
                            const Digest& key) {
  onnx::GraphProto declarations;
  const std::optional<std::string> stored = cache.read(key);
  if (!stored || !declarations.ParseFromString(*stored)) {
    declarations = infer_all_types(model, inspector);

    // A failure may be one of memory, and should not be remembered.
    if (declarations.value_info_size() > 0) cache.write(key, declarations.SerializeAsString());
  }

  FixedTypes types;
  for (const onnx::ValueInfoProto& value : declarations.value_info()) {
    types[value.name()] = tensor_type_of(value.type()).value();
  }
  return types;
}

}  // namespace parapipe
