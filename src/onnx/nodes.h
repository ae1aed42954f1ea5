// Reading and writing the fields of ONNX nodes.
#pragma once

#include <onnx/onnx_pb.h>

#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "base/dtype.h"

namespace parapipe {

/// Null if the node has none of that name.
const onnx::AttributeProto* find_attribute(const onnx::NodeProto& node, std::string_view name);
int64_t integer_attribute(const onnx::NodeProto& node, std::string_view name, int64_t absent);
float real_attribute(const onnx::NodeProto& node, std::string_view name, float absent);
std::string text_attribute(const onnx::NodeProto& node, std::string_view name, const char* absent);
std::vector<int64_t> integers_attribute(const onnx::NodeProto& node, std::string_view name,
                                        std::vector<int64_t> absent = {});

void remove_attribute(onnx::NodeProto& node, std::string_view name);
/// An attribute with no value yet, in place of any of that name.
onnx::AttributeProto& set_attribute(onnx::NodeProto& node, const std::string& name,
                                    onnx::AttributeProto::AttributeType type);
void set_integer(onnx::NodeProto& node, const std::string& name, int64_t value);
void set_integers(onnx::NodeProto& node, const std::string& name,
                  const std::vector<int64_t>& values);

/// A node with one output and no name.
onnx::NodeProto& add_node(onnx::GraphProto& graph, const std::string& type,
                          const std::vector<std::string>& inputs, const std::string& output);
/// A negative size is left open.
void declare(onnx::ValueInfoProto& value, const std::string& name, const TensorType& type);

/// With -1 for each size that is open. Nothing unless it is a tensor of numbers or booleans.
std::optional<TensorType> tensor_type_of(const onnx::TypeProto& type);

/// Leaves the element type.
void forget_shape(onnx::TypeProto& type);
/// Of all tensors but the graph's inputs. Stated sizes may be stale, or those of the one frame that
/// an exporter traced.
void forget_stated_sizes(onnx::GraphProto& graph);

/// A list of int64.
onnx::TensorProto integers(const std::string& name, const std::vector<int64_t>& values);

int64_t default_opset(const onnx::ModelProto& model);

/// False for the nodes whose inferred size need not be that of what they compute.
bool has_sure_size(const onnx::NodeProto& node);

/// The outputs of those nodes, and all that follows from them.
std::unordered_set<std::string> tensors_of_unsure_size(const onnx::GraphProto& graph);

/// The windows of a convolution or a pool, each list by spatial axis. `pads` has the beginnings and
/// then the ends, with auto_pad worked out.
struct Windows {
  std::vector<int64_t> kernel;
  std::vector<int64_t> strides;
  std::vector<int64_t> dilations;
  std::vector<int64_t> pads;

  int64_t extent(int axis) const { return (kernel[axis] - 1) * dilations[axis] + 1; }
};

/// `kernel` stands where the node states none. Empty if auto_pad needs a size that is not known.
Windows windows_of(const onnx::NodeProto& node, const std::vector<int64_t>& input_shape,
                   std::vector<int64_t> kernel = {});

}  // namespace parapipe
