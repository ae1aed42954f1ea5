#include "onnx/onnx_model.h"

#include <charconv>
#include <climits>
#include <cstring>
#include <fstream>

#include "base/base.h"
#include "base/dtype.h"
#include "onnx/nodes.h"
#include "onnx/other_formats.h"

namespace parapipe {
namespace {

/// Initializers of fewer bytes than this stay in the message, where shape inference can read them.
/// The limit is higher for int64, because shapes and indices have that type.
constexpr size_t kSmallestSeparated = 1024;
constexpr size_t kSmallestSeparatedInt64 = 1 << 20;

Shape shape_of(const onnx::TensorProto& proto) {
  return {proto.dims().begin(), proto.dims().end()};
}

bool is_external(const onnx::TensorProto& proto) {
  return proto.data_location() == onnx::TensorProto::EXTERNAL;
}

/// Throws InputError unless `present` is the number of bytes that the tensor's type and shape need.
void require_bytes(const onnx::TensorProto& proto, size_t present) {
  const size_t needed = byte_size(DType{proto.data_type()}, shape_of(proto));
  if (present != needed) {
    refuse("tensor '{}' of shape {} takes {} bytes, but has {}", proto.name(),
           shape_text(shape_of(proto)), needed, present);
  }
}

/// The files of external data that belong to a model. Each is mapped into memory once.
class ExternalData {
 public:
  explicit ExternalData(Path folder) : folder_(std::move(folder)) {}

  /// Returns the values of a tensor that is marked as external. The result normally points into the
  /// mapped file and keeps it mapped. It is a copy only if the offset is not aligned for its type.
  Tensor read(const onnx::TensorProto& proto) {
    std::map<std::string, std::string> entries;
    for (const auto& entry : proto.external_data()) entries[entry.key()] = entry.value();
    const DType type{proto.data_type()};
    const size_t bytes = byte_size(type, shape_of(proto));

    const MappedFile& file = open(entries["location"], proto.name());
    const size_t offset = parse_byte_count(entries["offset"], proto.name());
    if (const size_t length = parse_byte_count(entries["length"], proto.name())) {
      require_bytes(proto, length);
    }
    if (offset > file.size || bytes > file.size - offset) {
      refuse(
          "its external data file {} is cut short: tensor '{}' needs {} bytes from byte {} of {}",
          entries["location"], proto.name(), bytes, offset, file.size);
    }

    const char* start = file.data.get() + offset;
    const bool is_aligned = offset % std::max(1, info(type).bits / 8) == 0;
    if (!is_aligned) return copy_of(type, shape_of(proto), start);
    return {type, shape_of(proto), std::shared_ptr<void>(file.data, const_cast<char*>(start))};
  }

  /// Copies an external tensor's values into its message. Any other tensor is left alone.
  void embed_external_data(onnx::TensorProto& proto) {
    if (!is_external(proto)) return;
    proto.set_raw_data(std::string(bytes_of(read(proto))));
    proto.clear_external_data();
    proto.clear_data_location();
  }

  std::vector<Path> paths() const {
    std::vector<Path> paths;
    paths.reserve(files_.size());
    for (const auto& [location, file] : files_) paths.push_back(folder_ / location);
    return paths;
  }

 private:
  /// Parses an offset or a length. An absent one is empty text, and counts as 0.
  static size_t parse_byte_count(const std::string& text, const std::string& tensor) {
    size_t value = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (!text.empty() && (error != std::errc() || *end != '\0')) {
      refuse("tensor '{}' has the bad external offset or length '{}'", tensor, text);
    }
    return value;
  }

  /// Maps a data file. A model must not be able to name arbitrary files, so `location` has to stay
  /// inside the model's folder. Only the name is checked: a symbolic link that the user put in the
  /// folder may lead anywhere.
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

// Only the main graph's dense initializers can be held outside the message. The following functions
// find the external tensors everywhere else, and copy their values into the message.
void embed_external_data(onnx::SparseTensorProto& sparse, ExternalData& external) {
  external.embed_external_data(*sparse.mutable_values());
  external.embed_external_data(*sparse.mutable_indices());
}

void embed_external_data(onnx::GraphProto& graph, ExternalData& external);

void embed_external_data(onnx::AttributeProto& attribute, ExternalData& external) {
  if (attribute.has_t()) external.embed_external_data(*attribute.mutable_t());
  if (attribute.has_sparse_tensor()) {
    embed_external_data(*attribute.mutable_sparse_tensor(), external);
  }
  if (attribute.has_g()) embed_external_data(*attribute.mutable_g(), external);
  for (auto& tensor : *attribute.mutable_tensors()) external.embed_external_data(tensor);
  for (auto& sparse : *attribute.mutable_sparse_tensors()) embed_external_data(sparse, external);
  for (auto& graph : *attribute.mutable_graphs()) embed_external_data(graph, external);
}

/// `Body` is a graph or a local function.
template <typename Body>
void embed_attribute_data(Body& body, ExternalData& external) {
  for (onnx::NodeProto& node : *body.mutable_node()) {
    for (auto& attribute : *node.mutable_attribute()) embed_external_data(attribute, external);
  }
}

void embed_external_data(onnx::GraphProto& graph, ExternalData& external) {
  for (auto& tensor : *graph.mutable_initializer()) external.embed_external_data(tensor);
  for (auto& sparse : *graph.mutable_sparse_initializer()) embed_external_data(sparse, external);
  embed_attribute_data(graph, external);
}

/// Turns Constant nodes that hold a tensor into initializers. Exporters store weights in both ways,
/// and later code then needs to handle only one.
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

/// Returns the tensor's values. Raw data is moved out of the message, so that it is not held twice.
Tensor take_tensor_values(onnx::TensorProto& proto) {
  if (!proto.has_raw_data()) return tensor_from_proto(proto);
  require_bytes(proto, proto.raw_data().size());
  const auto bytes = std::make_shared<std::string>(std::move(*proto.mutable_raw_data()));
  return {DType{proto.data_type()}, shape_of(proto), std::shared_ptr<void>(bytes, bytes->data())};
}

/// Returns the initializer that stands in the message for an entry of OnnxModel::weights.
onnx::TensorProto weight_placeholder(const std::string& name, const Tensor& values) {
  onnx::TensorProto proto;
  proto.set_name(name);
  proto.set_data_type(static_cast<int>(values.type()));
  for (const int64_t size : values.shape()) proto.add_dims(size);
  proto.set_data_location(onnx::TensorProto::EXTERNAL);
  onnx::StringStringEntryProto& location = *proto.add_external_data();
  location.set_key("location");
  // Nothing reads the location, but recent versions of ONNX Runtime require that it exists.
  location.set_value(".");
  return proto;
}

/// Reads values from one of the message's typed lists, such as int32_data. ONNX stores narrow
/// elements in wider entries, of which the low `width` bytes are the element.
template <typename Field>
Tensor from_typed_field(const onnx::TensorProto& proto, const Field& field, size_t width) {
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
    refuse_other_format(file.view());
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
      external.embed_external_data(tensor);
      continue;
    }
    Tensor& values = model.weights[tensor.name()];
    values = is_external(tensor) ? external.read(tensor) : take_tensor_values(tensor);
    tensor = weight_placeholder(tensor.name(), values);
  }

  // All other external data moves into the message.
  for (auto& sparse : *graph.mutable_sparse_initializer()) embed_external_data(sparse, external);
  embed_attribute_data(graph, external);
  for (onnx::FunctionProto& function : *model.proto.mutable_functions()) {
    embed_attribute_data(function, external);
    for (auto& attribute : *function.mutable_attribute_proto()) {
      embed_external_data(attribute, external);
    }
  }
  model.data_files = external.paths();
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

OnnxModel with_weights_as_inputs(const OnnxModel& model) {
  OnnxModel without_weights{model.proto, {}};
  onnx::GraphProto& graph = *without_weights.proto.mutable_graph();
  keep_only(*graph.mutable_initializer(), [&](const onnx::TensorProto& tensor) {
    return !model.weights.contains(tensor.name());
  });
  for (const auto& [name, weight] : model.weights) {
    declare(*graph.add_input(), name, {weight.type(), weight.shape()});
  }
  return without_weights;
}

Tensor tensor_from_proto(const onnx::TensorProto& proto) {
  const DTypeInfo& type = info(DType{proto.data_type()});
  if (proto.has_raw_data()) {
    require_bytes(proto, proto.raw_data().size());
    return copy_of(type.type, shape_of(proto), proto.raw_data().data());
  }

  // The type decides which list holds the values. A complex element takes two entries.
  const size_t width = std::max(1, type.bits / (type.kind == 'c' ? 16 : 8));
  const bool floating = type.kind == 'f' || type.kind == 'c';
  if (floating && width == 4) return from_typed_field(proto, proto.float_data(), width);
  if (floating && width == 8) return from_typed_field(proto, proto.double_data(), width);
  if (type.kind == 'u' && width >= 4) return from_typed_field(proto, proto.uint64_data(), width);
  if (width == 8) return from_typed_field(proto, proto.int64_data(), width);
  return from_typed_field(proto, proto.int32_data(), width);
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
