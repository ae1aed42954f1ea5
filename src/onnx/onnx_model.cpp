#include "onnx/onnx_model.h"

#include <charconv>
#include <climits>
#include <cstring>
#include <fstream>

#include "base/base.h"
#include "base/dtype.h"

namespace parapipe {
namespace {

/// Smaller tensors stay in the message, where shape inference can read them.
constexpr size_t kSmallestSeparated = 1024;
constexpr size_t kSmallestSeparatedInt64 = 1 << 20;

Shape shape_of(const onnx::TensorProto& proto) {
  return {proto.dims().begin(), proto.dims().end()};
}

bool is_external(const onnx::TensorProto& proto) {
  return proto.data_location() == onnx::TensorProto::EXTERNAL;
}

void require_bytes(const onnx::TensorProto& proto, size_t present) {
  const size_t needed = byte_size(DType{proto.data_type()}, shape_of(proto));
  if (present != needed) {
    refuse("tensor '{}' of shape {} takes {} bytes, but has {}", proto.name(),
           shape_text(shape_of(proto)), needed, present);
  }
}

/// The files of external data beside a model, each mapped once.
class ExternalData {
 public:
  explicit ExternalData(Path folder) : folder_(std::move(folder)) {}

  Tensor read(const onnx::TensorProto& proto) {
    std::map<std::string, std::string> entries;
    for (const auto& entry : proto.external_data()) entries[entry.key()] = entry.value();
    const DType type{proto.data_type()};
    const size_t bytes = byte_size(type, shape_of(proto));
    const MappedFile& file = open(entries["location"], proto.name());
    const size_t offset = number(entries["offset"], proto.name());
    if (const size_t length = number(entries["length"], proto.name())) require_bytes(proto, length);
    if (offset > file.size || bytes > file.size - offset) {
      refuse(
          "its external data file {} is cut short: tensor '{}' needs {} bytes from byte {} of {}",
          entries["location"], proto.name(), bytes, offset, file.size);
    }
    const char* start = file.data.get() + offset;
    if (offset % std::max(1, info(type).bits / 8) != 0)
      return copy_of(type, shape_of(proto), start);
    return {type, shape_of(proto), std::shared_ptr<void>(file.data, const_cast<char*>(start))};
  }

  void move_inside(onnx::TensorProto& proto) {
    if (!is_external(proto)) return;
    proto.set_raw_data(std::string(bytes_of(read(proto))));
    proto.clear_external_data();
    proto.clear_data_location();
  }

 private:
  static size_t number(const std::string& text, const std::string& tensor) {
    size_t value = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (!text.empty() && (error != std::errc() || *end != '\0')) {
      refuse("tensor '{}' has the bad external offset or length '{}'", tensor, text);
    }
    return value;
  }

  /// The check is on the name alone, so a link that the user put in the folder may lead anywhere.
  const MappedFile& open(const std::string& location, const std::string& tensor) {
    if (const auto known = files_.find(location); known != files_.end()) return known->second;
    const Path relative = Path(location).lexically_normal();
    if (location.empty() || contains(location, '\0') || relative.is_absolute() ||
        *relative.begin() == "..") {
      refuse("the external data of tensor '{}' is at '{}', outside the model's folder", tensor,
             location);
    }
    try {
      return files_.emplace(location, map_file(folder_ / relative)).first->second;
    } catch (const InputError& error) {
      refuse("its external data is missing: {}", error.what());
    }
  }

  Path folder_;
  std::map<std::string, MappedFile> files_;
};

void move_inside(onnx::SparseTensorProto& sparse, ExternalData& external) {
  external.move_inside(*sparse.mutable_values());
  external.move_inside(*sparse.mutable_indices());
}

void move_inside(onnx::GraphProto& graph, ExternalData& external);

void move_inside(onnx::AttributeProto& attribute, ExternalData& external) {
  if (attribute.has_t()) external.move_inside(*attribute.mutable_t());
  if (attribute.has_sparse_tensor()) move_inside(*attribute.mutable_sparse_tensor(), external);
  if (attribute.has_g()) move_inside(*attribute.mutable_g(), external);
  for (auto& tensor : *attribute.mutable_tensors()) external.move_inside(tensor);
  for (auto& sparse : *attribute.mutable_sparse_tensors()) move_inside(sparse, external);
  for (auto& graph : *attribute.mutable_graphs()) move_inside(graph, external);
}

/// For a graph or a function.
template <typename Body>
void move_attributes_inside(Body& body, ExternalData& external) {
  for (onnx::NodeProto& node : *body.mutable_node()) {
    for (auto& attribute : *node.mutable_attribute()) move_inside(attribute, external);
  }
}

void move_inside(onnx::GraphProto& graph, ExternalData& external) {
  for (auto& tensor : *graph.mutable_initializer()) external.move_inside(tensor);
  for (auto& sparse : *graph.mutable_sparse_initializer()) move_inside(sparse, external);
  move_attributes_inside(graph, external);
}

/// Makes Constant nodes that hold a tensor into initializers, so that weights are of one kind.
void hoist_constants(onnx::GraphProto& graph) {
  google::protobuf::RepeatedPtrField<onnx::NodeProto> kept;
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    if (is_standard(node, "Constant") && node.output_size() == 1 && node.attribute_size() == 1 &&
        node.attribute(0).has_t()) {
      onnx::TensorProto& tensor = *graph.add_initializer();
      tensor.Swap(node.mutable_attribute(0)->mutable_t());
      tensor.set_name(node.output(0));
    } else {
      kept.Add(std::move(node));
    }
  }
  graph.mutable_node()->Swap(&kept);
}

bool is_large(const onnx::TensorProto& proto) {
  if (find_dtype(proto.data_type()) == nullptr) return false;
  const DType type{proto.data_type()};
  return byte_size(type, shape_of(proto)) >=
         (type == DType::kInt64 ? kSmallestSeparatedInt64 : kSmallestSeparated);
}

Tensor take_values(onnx::TensorProto& proto) {
  if (!proto.has_raw_data()) return tensor_from_proto(proto);
  require_bytes(proto, proto.raw_data().size());
  const auto bytes = std::make_shared<std::string>(std::move(*proto.mutable_raw_data()));
  return {DType{proto.data_type()}, shape_of(proto), std::shared_ptr<void>(bytes, bytes->data())};
}

onnx::TensorProto placeholder(const std::string& name, const Tensor& values) {
  onnx::TensorProto proto;
  proto.set_name(name);
  proto.set_data_type(static_cast<int>(values.type()));
  for (const int64_t size : values.shape()) proto.add_dims(size);
  proto.set_data_location(onnx::TensorProto::EXTERNAL);
  onnx::StringStringEntryProto& location = *proto.add_external_data();
  location.set_key("location");
  location.set_value("held-in-memory");
  return proto;
}

/// ONNX keeps narrow elements in wider fields. The low `width` bytes of each are the element.
template <typename Field>
Tensor from_field(const onnx::TensorProto& proto, const Field& field, size_t width) {
  require_bytes(proto, field.size() * width);
  Tensor tensor(DType{proto.data_type()}, shape_of(proto));
  for (int i = 0; i < field.size(); ++i) {
    std::memcpy(tensor.data<char>() + i * width, &field[i], width);
  }
  return tensor;
}

}  // namespace

OnnxModel read_onnx(const Path& path) {
  std::error_code unreadable;  // map_file says why
  if (std::filesystem::file_size(path, unreadable) > INT_MAX && !unreadable) {
    refuse("it is over ONNX's limit of 2 GB; save it with external data");
  }
  const MappedFile file = map_file(path);
  if (file.size == 0) refuse("the file is empty");
  if (file.view().starts_with("version https://git-lfs")) {
    refuse("it is a Git LFS pointer, not the model; fetch that with `git lfs pull`");
  }
  onnx::ModelProto proto;
  std::ifstream stream(path, std::ios::binary);  // parsing the mapping would hold the weights twice
  if (!proto.ParseFromIstream(&stream) || !proto.has_graph() || proto.opset_import_size() == 0) {
    refuse("it is cut short, nested too deeply or not an ONNX model");
  }
  return separate_weights(std::move(proto), path.parent_path());
}

OnnxModel separate_weights(onnx::ModelProto proto, const Path& folder) {
  OnnxModel model{std::move(proto), {}};
  onnx::GraphProto& graph = *model.proto.mutable_graph();
  ExternalData external(folder);
  hoist_constants(graph);
  for (onnx::TensorProto& tensor : *graph.mutable_initializer()) {
    if (!is_large(tensor)) {
      external.move_inside(tensor);
      continue;
    }
    Tensor& values = model.weights[tensor.name()];
    values = is_external(tensor) ? external.read(tensor) : take_values(tensor);
    tensor = placeholder(tensor.name(), values);
  }
  for (auto& sparse : *graph.mutable_sparse_initializer()) move_inside(sparse, external);
  move_attributes_inside(graph, external);
  for (onnx::FunctionProto& function : *model.proto.mutable_functions()) {
    move_attributes_inside(function, external);
    for (auto& attribute : *function.mutable_attribute_proto()) move_inside(attribute, external);
  }
  return model;
}

onnx::ModelProto self_contained(const OnnxModel& model) {
  size_t bytes = model.proto.ByteSizeLong();
  for (const auto& [name, values] : model.weights) bytes += values.byte_size();
  if (bytes > INT_MAX) fail("a piece with its weights is over ONNX's limit of 2 GB");
  onnx::ModelProto proto = model.proto;
  for (onnx::TensorProto& tensor : *proto.mutable_graph()->mutable_initializer()) {
    if (!is_external(tensor)) continue;
    tensor.set_raw_data(std::string(bytes_of(model.weights.at(tensor.name()))));
    tensor.clear_external_data();
    tensor.clear_data_location();
  }
  return proto;
}

Tensor tensor_from_proto(const onnx::TensorProto& proto) {
  const DTypeInfo& type = info(DType{proto.data_type()});
  if (proto.has_raw_data()) {
    require_bytes(proto, proto.raw_data().size());
    return copy_of(type.type, shape_of(proto), proto.raw_data().data());
  }
  const size_t width = std::max(1, type.bits / (type.kind == 'c' ? 16 : 8));
  const bool floating = type.kind == 'f' || type.kind == 'c';
  if (floating && width == 4) return from_field(proto, proto.float_data(), width);
  if (floating && width == 8) return from_field(proto, proto.double_data(), width);
  if (type.kind == 'u' && width >= 4) return from_field(proto, proto.uint64_data(), width);
  if (width == 8) return from_field(proto, proto.int64_data(), width);
  return from_field(proto, proto.int32_data(), width);
}

void for_each_subgraph(const onnx::NodeProto& node,
                       const std::function<void(const onnx::GraphProto&)>& visit) {
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    if (attribute.has_g()) visit(attribute.g());
    for (const onnx::GraphProto& graph : attribute.graphs()) visit(graph);
  }
}

bool is_standard(const onnx::NodeProto& node, std::string_view op_type) {
  return node.op_type() == op_type && (node.domain().empty() || node.domain() == "ai.onnx");
}

}  // namespace parapipe
