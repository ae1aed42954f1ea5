// Helpers for reading and writing the protobuf messages of an ONNX graph: attributes, nodes, types,
// and the windows of convolutions and pools.
#pragma once

#include <onnx/onnx_pb.h>

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "base/dtype.h"

namespace parapipe {

/// Removes the messages for which `keep` is false. The others stay in their order.
template <typename Message, typename Keep>
void keep_only(google::protobuf::RepeatedPtrField<Message>& list, Keep keep) {
  google::protobuf::RepeatedPtrField<Message> kept;
  for (Message& message : list) {
    if (keep(message)) kept.Add(std::move(message));
  }
  list.Swap(&kept);
}

/// Returns the attribute of that name, or null if the node has none.
const onnx::AttributeProto* find_attribute(const onnx::NodeProto& node, std::string_view name);
/// These return the value of an attribute, or `absent` if the node has none of that name.
int64_t integer_attribute(const onnx::NodeProto& node, std::string_view name, int64_t absent);
float real_attribute(const onnx::NodeProto& node, std::string_view name, float absent);
std::string text_attribute(const onnx::NodeProto& node, std::string_view name, const char* absent);
std::vector<int64_t> integers_attribute(const onnx::NodeProto& node, std::string_view name,
                                        std::vector<int64_t> absent = {});

void remove_attribute(onnx::NodeProto& node, std::string_view name);
/// Adds an attribute whose value the caller then fills in. It replaces any other of that name.
onnx::AttributeProto& set_attribute(onnx::NodeProto& node, const std::string& name,
                                    onnx::AttributeProto::AttributeType type);
void set_integer(onnx::NodeProto& node, const std::string& name, int64_t value);
void set_integers(onnx::NodeProto& node, const std::string& name,
                  const std::vector<int64_t>& values);

/// Appends a node that has one output and no name.
onnx::NodeProto& add_node(onnx::GraphProto& graph, const std::string& type,
                          const std::vector<std::string>& inputs, const std::string& output);
/// Gives a graph input or output its name and type. A negative size is left open.
void declare(onnx::ValueInfoProto& value, const std::string& name, const TensorType& type);

/// Converts an ONNX type, with -1 for each open size. Returns nothing unless it is a tensor of
/// numbers or booleans.
std::optional<TensorType> tensor_type_of(const onnx::TypeProto& type);

/// Removes the shape from a type, and keeps the element type.
void forget_shape(onnx::TypeProto& type);
/// Removes the shapes that the graph states for all tensors except its inputs. They cannot be
/// trusted: they may be out of date, or hold only for the one frame that an exporter traced.
void forget_stated_sizes(onnx::GraphProto& graph);

/// Returns a one-dimensional int64 tensor, for use as an initializer.
onnx::TensorProto integers(const std::string& name, const std::vector<int64_t>& values);

/// Calls `change` on every body of control flow in the graph, however deep. A body comes after the
/// bodies inside it.
void change_bodies(onnx::GraphProto& graph, const std::function<void(onnx::GraphProto&)>& change);

/// The new names of tensors, by their old names.
using Renames = std::map<std::string, std::string>;

/// Renames the tensors that nodes read, inside control flow too. No body may define a tensor that
/// has one of the old names.
void rename_reads(onnx::GraphProto& graph, const Renames& renames);

/// Returns the version of the standard operator set that the model imports, or 0 if it has none.
int64_t default_opset(const onnx::ModelProto& model);

/// Returns whether the node has bodies, as an If, a Loop and a Scan do.
bool is_control_flow(const onnx::NodeProto& node);

/// Returns false where shape inference is known to be wrong for some frames: for control flow, and
/// for a pool with ceil_mode whose last window may begin in the padding. Its other mistakes are
/// found by running the model; see Inspector::confirms_sizes().
bool has_sure_size(const onnx::NodeProto& node);

/// Returns the outputs of the nodes that fail has_sure_size(), and every tensor that depends on
/// them.
std::unordered_set<std::string> tensors_of_unsure_size(const onnx::GraphProto& graph);

/// The sliding windows of a convolution or a pool. Each list has an entry for each spatial axis,
/// except `pads`, which has the padding at the start of every axis and then at the end of every
/// axis. Any auto_pad has been converted to explicit padding.
struct Windows {
  std::vector<int64_t> kernel;
  std::vector<int64_t> strides;
  std::vector<int64_t> dilations;
  std::vector<int64_t> pads;

  /// Returns how many input positions one window spans, including the gaps left by dilation.
  int64_t extent(int axis) const { return (kernel[axis] - 1) * dilations[axis] + 1; }
};

/// Reads a node's windows. `kernel` is used if the node has no kernel_shape attribute. All lists
/// are empty if the padding cannot be known for certain, as when auto_pad needs an open size.
Windows windows_of(const onnx::NodeProto& node, const std::vector<int64_t>& input_shape,
                   std::vector<int64_t> kernel = {});

}  // namespace parapipe
