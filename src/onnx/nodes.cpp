#include "onnx/nodes.h"

#include "base/base.h"

namespace parapipe {

const onnx::AttributeProto* find_attribute(const onnx::NodeProto& node, std::string_view name) {
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    if (attribute.name() == name) return &attribute;
  }
  return nullptr;
}

int64_t integer_attribute(const onnx::NodeProto& node, std::string_view name, int64_t absent) {
  const onnx::AttributeProto* attribute = find_attribute(node, name);
  return attribute == nullptr ? absent : attribute->i();
}

float real_attribute(const onnx::NodeProto& node, std::string_view name, float absent) {
  const onnx::AttributeProto* attribute = find_attribute(node, name);
  return attribute == nullptr ? absent : attribute->f();
}

std::string text_attribute(const onnx::NodeProto& node, std::string_view name, const char* absent) {
  const onnx::AttributeProto* attribute = find_attribute(node, name);
  return attribute == nullptr ? absent : attribute->s();
}

std::vector<int64_t> integers_attribute(const onnx::NodeProto& node, std::string_view name,
                                        std::vector<int64_t> absent) {
  const onnx::AttributeProto* attribute = find_attribute(node, name);
  if (attribute == nullptr || attribute->ints_size() == 0) return absent;
  return {attribute->ints().begin(), attribute->ints().end()};
}

void remove_attribute(onnx::NodeProto& node, std::string_view name) {
  for (int i = node.attribute_size() - 1; i >= 0; --i) {
    if (node.attribute(i).name() == name) node.mutable_attribute()->DeleteSubrange(i, 1);
  }
}

onnx::AttributeProto& set_attribute(onnx::NodeProto& node, const std::string& name,
                                    onnx::AttributeProto::AttributeType type) {
  remove_attribute(node, name);
  onnx::AttributeProto& attribute = *node.add_attribute();
  attribute.set_name(name);
  attribute.set_type(type);
  return attribute;
}

void set_integer(onnx::NodeProto& node, const std::string& name, int64_t value) {
  set_attribute(node, name, onnx::AttributeProto::INT).set_i(value);
}

void set_integers(onnx::NodeProto& node, const std::string& name,
                  const std::vector<int64_t>& values) {
  set_attribute(node, name, onnx::AttributeProto::INTS)
      .mutable_ints()
      ->Add(values.begin(), values.end());
}

onnx::NodeProto& add_node(onnx::GraphProto& graph, const std::string& type,
                          const std::vector<std::string>& inputs, const std::string& output) {
  onnx::NodeProto& node = *graph.add_node();
  node.set_op_type(type);
  for (const std::string& input : inputs) node.add_input(input);
  node.add_output(output);
  return node;
}

void declare(onnx::ValueInfoProto& value, const std::string& name, const TensorType& type) {
  value.set_name(name);
  auto& tensor = *value.mutable_type()->mutable_tensor_type();
  tensor.set_elem_type(static_cast<int>(type.type));
  tensor.mutable_shape()->Clear();
  for (const int64_t size : type.shape) {
    auto& dim = *tensor.mutable_shape()->add_dim();
    if (size >= 0) dim.set_dim_value(size);
  }
}

std::optional<TensorType> tensor_type_of(const onnx::TypeProto& type) {
  if (find_dtype(type.tensor_type().elem_type()) == nullptr) return std::nullopt;
  TensorType found{DType{type.tensor_type().elem_type()}, {}};
  for (const auto& dim : type.tensor_type().shape().dim()) {
    found.shape.push_back(dim.has_dim_value() ? dim.dim_value() : -1);
  }
  return found;
}

void forget_shape(onnx::TypeProto& type) {
  if (type.has_tensor_type()) type.mutable_tensor_type()->clear_shape();
  if (type.has_sequence_type()) forget_shape(*type.mutable_sequence_type()->mutable_elem_type());
  if (type.has_optional_type()) forget_shape(*type.mutable_optional_type()->mutable_elem_type());
}

void forget_stated_sizes(onnx::GraphProto& graph) {
  const auto forget = [](onnx::GraphProto& one) {
    for (auto* list : {one.mutable_value_info(), one.mutable_output()}) {
      for (onnx::ValueInfoProto& value : *list) {
        if (value.has_type()) forget_shape(*value.mutable_type());
      }
    }
  };
  forget(graph);
  change_bodies(graph, forget);
}

onnx::TensorProto integers(const std::string& name, const std::vector<int64_t>& values) {
  onnx::TensorProto tensor;
  tensor.set_name(name);
  tensor.set_data_type(onnx::TensorProto::INT64);
  tensor.add_dims(isize(values));
  tensor.mutable_int64_data()->Add(values.begin(), values.end());
  return tensor;
}

void change_bodies(onnx::GraphProto& graph, const std::function<void(onnx::GraphProto&)>& change) {
  const auto descend = [&](onnx::GraphProto& body) {
    change_bodies(body, change);
    change(body);
  };
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_g()) descend(*attribute.mutable_g());
      std::ranges::for_each(*attribute.mutable_graphs(), descend);
    }
  }
}

void rename_reads(onnx::GraphProto& graph, const Renames& renames) {
  const auto rename = [&](onnx::GraphProto& one) {
    for (onnx::NodeProto& node : *one.mutable_node()) {
      for (std::string& tensor : *node.mutable_input()) {
        if (const auto found = renames.find(tensor); found != renames.end()) tensor = found->second;
      }
    }
  };
  rename(graph);
  change_bodies(graph, rename);
}

int64_t default_opset(const onnx::ModelProto& model) {
  for (const auto& opset : model.opset_import()) {
    if (opset.domain().empty() || opset.domain() == "ai.onnx") return opset.version();
  }
  return 0;
}

bool is_control_flow(const onnx::NodeProto& node) {
  return std::ranges::any_of(node.attribute(), &onnx::AttributeProto::has_g);
}

bool has_sure_size(const onnx::NodeProto& node) {
  if (is_control_flow(node)) return false;
  if (integer_attribute(node, "ceil_mode", 0) == 0) return true;

  // With ceil_mode, a last window that begins in the padding is dropped when the pool runs, but the
  // shape inference of older opsets counts it.
  const Shape kernel = integers_attribute(node, "kernel_shape");
  const Windows windows = windows_of(node, Shape(kernel.size() + 2, -1));
  for (int axis = 0; axis < isize(windows.kernel); ++axis) {
    if (windows.strides[axis] + windows.pads[kernel.size() + axis] > windows.extent(axis)) {
      return false;
    }
  }
  return !windows.kernel.empty();
}

std::unordered_set<std::string> tensors_of_unsure_size(const onnx::GraphProto& graph) {
  std::unordered_set<std::string> unsure;
  for (const onnx::NodeProto& node : graph.node()) {
    const auto is_unsure = [&](const std::string& tensor) { return unsure.contains(tensor); };
    if (has_sure_size(node) && std::ranges::none_of(node.input(), is_unsure)) continue;
    unsure.insert(node.output().begin(), node.output().end());
    unsure.erase("");
  }
  return unsure;
}

Windows windows_of(const onnx::NodeProto& node, const std::vector<int64_t>& input_shape,
                   std::vector<int64_t> kernel) {
  kernel = integers_attribute(node, "kernel_shape", std::move(kernel));
  const size_t axes = kernel.size();
  const std::vector<int64_t> ones(axes, 1);
  Windows windows{std::move(kernel), integers_attribute(node, "strides", ones),
                  integers_attribute(node, "dilations", ones),
                  integers_attribute(node, "pads", std::vector<int64_t>(2 * axes, 0))};
  if (input_shape.size() != axes + 2 || windows.strides.size() != axes ||
      windows.dilations.size() != axes || windows.pads.size() != 2 * axes) {
    return {};
  }

  // Convert auto_pad to explicit padding. Engines disagree about SAME padding for dilated windows
  // and for windows that leave a gap, so those cases are reported as unknown.
  const std::string mode = text_attribute(node, "auto_pad", "NOTSET");
  if (mode == "VALID") std::ranges::fill(windows.pads, 0);
  for (int axis = 0; mode.starts_with("SAME") && axis < isize(ones); ++axis) {
    const int64_t size = input_shape[axis + 2];
    const int64_t stride = windows.strides[axis];
    if (size < 0 || windows.dilations[axis] != 1) return {};
    const int64_t total = (size - 1) / stride * stride + windows.extent(axis) - size;
    if (total < 0) return {};
    windows.pads[axis] = mode == "SAME_UPPER" ? total / 2 : total - total / 2;
    windows.pads[axes + axis] = total - windows.pads[axis];
  }
  return windows;
}

}  // namespace parapipe
