#include "onnx/model.h"

#include <unordered_set>

#include "base/dtype.h"
#include "base/text.h"
#include "onnx/graph_index.h"
#include "onnx/nodes.h"
#include "onnx/normalise.h"
#include "onnx/operators.h"
#include "onnx/random_nodes.h"

namespace parapipe {
namespace {

void require_numeric_tensor(const onnx::ValueInfoProto& value, const char* role) {
  if (tensor_type_of(value.type())) return;
  refuse("its {} '{}' is not a tensor of numbers or booleans, which is all that a frame can hold",
         role, value.name());
}

Port port_of(const onnx::ValueInfoProto& input) {
  require_numeric_tensor(input, "input");
  const auto& tensor = input.type().tensor_type();
  Port port{input.name(), DType{tensor.elem_type()}};
  if (!tensor.has_shape()) return port;
  port.axes.emplace();
  for (const auto& dim : tensor.shape().dim()) {
    port.axes->push_back({dim.has_dim_value() ? dim.dim_value() : -1, dim.dim_param()});
  }
  return port;
}

/// Older versions of the format list every weight as an input, which there does not mean that it
/// may be fed.
std::vector<Port> find_inputs_with_defaults(const onnx::ModelProto& model) {
  if (model.ir_version() < kFirstIrWithUnlistedInitializers) return {};

  const std::vector<std::string> listed = initializer_names(model.graph());
  const std::unordered_set<std::string> initializers(listed.begin(), listed.end());
  std::vector<Port> ports;
  for (const onnx::ValueInfoProto& input : model.graph().input()) {
    if (initializers.contains(input.name()) && tensor_type_of(input.type())) {
      ports.push_back(port_of(input));
    }
  }
  return ports;
}

void fix_shape(const Shape& shape, Port& port, onnx::ValueInfoProto& input) {
  if (!port.accepts(shape)) {
    refuse("input '{}' is {}, and cannot be fixed to {}", port.name, port.axes_text(),
           shape_text(shape));
  }
  auto& declared = *input.mutable_type()->mutable_tensor_type()->mutable_shape();
  declared.Clear();
  if (!port.axes) port.axes.emplace(shape.size());
  for (int axis = 0; axis < isize(shape); ++axis) {
    declared.add_dim()->set_dim_value(shape[axis]);
    (*port.axes)[axis].size = shape[axis];
  }
  port.fixed_by_plan = true;
}

/// FNV-1a over the nodes, their wiring and the weights' shapes. Plans store it, so what it covers
/// must never change. It leaves out the weights' values: a plan suits a retrained model too.
std::string fingerprint_of(const onnx::GraphProto& graph) {
  const auto hash_of = [](std::string_view text) {
    uint64_t hash = 0xCBF29CE484222325;
    for (const char c : text) hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001B3;
    return hash;
  };
  uint64_t total = 0;  // a sum, so that the order in the file does not matter
  for (const onnx::NodeProto& node : graph.node()) {
    std::string text = node.op_type();
    for (const std::string& input : node.input()) text.append("<").append(input);
    for (const std::string& output : node.output()) text.append(">").append(output);
    total += hash_of(text);
  }
  for (const onnx::TensorProto& weight : graph.initializer()) {
    std::string text = fmt::format("{}:{}", weight.name(), weight.data_type());
    for (const int64_t size : weight.dims()) text += fmt::format(",{}", size);
    total += hash_of(text);
  }
  return fmt::format("{:016x}", total);
}

}  // namespace

std::vector<std::string> Model::operator_names() const {
  std::vector<std::string> names;
  names.reserve(operators.size());
  for (const Operator& op : operators) names.push_back(op.name);
  return names;
}

Model load_model(const Path& path) {
  return make_model(naming_errors(path.string(), [&] { return read_onnx(path); }), path.string());
}

Model make_model(OnnxModel onnx, std::string name) {
  Model model{.name = std::move(name)};
  onnx::GraphProto& graph = *onnx.proto.mutable_graph();
  naming_errors(model.name, [&] {
    model.fingerprint = fingerprint_of(graph);
    model.inputs_with_defaults = find_inputs_with_defaults(onnx.proto);
    normalise(onnx);
    for (const auto& input : graph.input()) model.inputs.push_back(port_of(input));
    for (const auto& output : graph.output()) {
      if (output.has_type()) require_numeric_tensor(output, "output");
      intern(model.outputs, output.name());
    }
  });
  model.is_random = draws_random_numbers(onnx.proto);
  OperatorGraph found = find_operators(onnx.proto);
  model.operators = std::move(found.operators);
  model.edges = std::move(found.edges);
  std::vector<Edge> edges;
  edges.reserve(model.edges.size());
  for (const TensorEdge& edge : model.edges) edges.push_back({edge.from, edge.to});
  model.dag = Dag(isize(model.operators), std::move(edges));
  model.onnx = std::make_shared<const OnnxModel>(std::move(onnx));
  return model;
}

std::vector<Port> output_ports_of(const Model& model) {
  std::map<std::string, Port> declared;
  for (const onnx::ValueInfoProto& output : model.onnx->proto.graph().output()) {
    if (output.has_type()) declared[output.name()] = port_of(output);
  }

  std::vector<Port> ports;
  for (const std::string& name : model.outputs) {
    Port& port =
        ports.emplace_back(declared.contains(name) ? declared[name] : Port{name, DType::kFloat32});
    if (!model.fixed_types || !model.fixed_types->contains(name)) continue;

    const auto& [type, shape] = model.fixed_types->at(name);
    port.type = type;
    if (!port.axes) port.axes.emplace(shape.size());
    if (port.axes->size() != shape.size()) continue;
    for (int axis = 0; axis < isize(shape); ++axis) {
      if (shape[axis] >= 0) (*port.axes)[axis] = {shape[axis]};
    }
  }
  return ports;
}

ModelMetadata metadata_of(const Model& model) {
  const onnx::ModelProto& proto = model.onnx->proto;
  ModelMetadata metadata{.producer_name = proto.producer_name(),
                         .domain = proto.domain(),
                         .description = proto.doc_string(),
                         .graph_name = proto.graph().name(),
                         .graph_description = proto.graph().doc_string(),
                         .version = proto.model_version()};
  for (const auto& entry : proto.metadata_props()) metadata.custom[entry.key()] = entry.value();
  return metadata;
}

Model with_fixed_shapes(Model model, const std::map<std::string, Shape>& shapes) {
  if (shapes.empty()) return model;
  OnnxModel onnx = *model.onnx;
  const std::vector<std::string> names = names_of(model.inputs);
  naming_errors(model.name, [&] {
    for (const auto& [input, shape] : shapes) {
      const int i = index_of(names, input);
      if (i == kNone) refuse("it has no input '{}'{}", input, suggestion(input, names));
      fix_shape(shape, model.inputs[i], *onnx.proto.mutable_graph()->mutable_input(i));
    }
  });
  model.onnx = std::make_shared<const OnnxModel>(std::move(onnx));
  model.fixed_types = nullptr;
  return model;
}

Model with_defaults_fed(Model model, const std::vector<std::string>& names) {
  if (names.empty()) return model;
  const std::unordered_set<std::string> fed(names.begin(), names.end());

  OnnxModel onnx = *model.onnx;
  onnx::GraphProto& graph = *onnx.proto.mutable_graph();
  keep_only(*graph.mutable_initializer(), [&](auto& dense) { return !fed.contains(dense.name()); });
  keep_only(*graph.mutable_sparse_initializer(),
            [&](auto& sparse) { return !fed.contains(sparse.values().name()); });
  std::erase_if(onnx.weights, [&](const auto& weight) { return fed.contains(weight.first); });

  // The sizes that the file states may hold only for the defaults.
  forget_stated_sizes(graph);

  for (const Port& port : model.inputs_with_defaults) {
    if (!fed.contains(port.name)) continue;
    onnx::ValueInfoProto& input = *graph.add_input();
    declare(input, port.name, {port.type, port.sizes()});
    if (!port.axes) forget_shape(*input.mutable_type());
    model.inputs.push_back(port);
  }
  std::erase_if(model.inputs_with_defaults,
                [&](const Port& port) { return fed.contains(port.name); });

  model.onnx = std::make_shared<const OnnxModel>(std::move(onnx));
  model.fixed_types = nullptr;
  return model;
}

}  // namespace parapipe
