#include "onnx/work.h"

#include <functional>
#include <set>

#include "base/base.h"
#include "onnx/onnx_model.h"

#include "onnx/nodes.h"

namespace parapipe {
namespace {

using Types = std::map<std::string, TensorType>;

bool is_any(const onnx::NodeProto& node, std::initializer_list<std::string_view> types) {
  return contains(types, node.op_type());
}

double product(const Shape& shape, int from = 0) {
  return std::accumulate(shape.begin() + std::min(from, isize(shape)), shape.end(), 1.0,
                         std::multiplies<>());
}

/// Adds one node's arithmetic to `work`. A node with no formula of its own counts one operation for
/// each element.
void add_flops(const onnx::NodeProto& node, const Types& types, Work& work) {
  const auto shape = [&](const auto& names, int index) {
    const auto found = index < names.size() ? types.find(names[index]) : types.end();
    return found == types.end() ? Shape{0} : found->second.shape;
  };
  const Shape first = shape(node.input(), 0);
  const double outputs = product(shape(node.output(), 0));
  if (is_any(node, {"Conv", "ConvInteger", "QLinearConv", "FusedConv"})) {
    const Shape kernel = shape(node.input(), node.op_type() == "QLinearConv" ? 3 : 1);
    const double flops = 2 * outputs * product(kernel, 1);
    work.flops += flops;
    const auto is_one = [&](const char* name) {
      return product(integers_attribute(node, name, {integer_attribute(node, name, 1)})) == 1;
    };
    if (kernel.size() == 4 && kernel[2] == 3 && kernel[3] == 3 && is_one("strides") &&
        is_one("dilations") && is_one("group")) {
      work.flops_3x3 += flops;
    }
  } else if (is_any(node, {"ConvTranspose"})) {
    work.flops += 2 * product(first) * product(shape(node.input(), 1), 1);
  } else if (is_any(node, {"MatMul", "MatMulInteger", "QLinearMatMul", "Gemm"}) && !first.empty()) {
    const bool is_transposed = integer_attribute(node, "transA", 0) == 1;
    const int64_t inner_size = is_transposed ? first.front() : first.back();
    work.flops += 2 * outputs * static_cast<double>(inner_size);
  } else if (is_any(node, {"MaxPool", "AveragePool", "LpPool"})) {
    work.flops += outputs * product(integers_attribute(node, "kernel_shape"));
  } else if (is_any(node, {"LSTM", "GRU", "RNN"}) && !first.empty()) {
    const double steps = product({first.begin(), first.end() - 1});
    work.flops += 2 * steps * (product(shape(node.input(), 1)) + product(shape(node.input(), 2)));
  } else {
    work.flops += is_any(node, {"Gather", "Slice"}) ? outputs : std::max(outputs, product(first));
  }
}

}  // namespace

std::vector<std::string> tensors_to_size(const Model& model) {
  std::vector<std::string> tensors;
  for (const onnx::NodeProto& node : model.onnx->proto.graph().node()) {
    std::ranges::copy_if(node.output(), std::back_inserter(tensors),
                         [](auto& name) { return !name.empty(); });
  }
  return tensors;
}

std::vector<Work> count_work(const Model& model, Types types) {
  const onnx::GraphProto& graph = model.onnx->proto.graph();
  for (const onnx::TensorProto& weight : graph.initializer()) {
    if (find_dtype(weight.data_type()) == nullptr) continue;
    types[weight.name()] = {DType{weight.data_type()},
                            {weight.dims().begin(), weight.dims().end()}};
  }
  const auto bytes = [&](const std::string& name) {
    const auto found = types.find(name);
    return found == types.end()
               ? 0.0
               : static_cast<double>(byte_size(found->second.type, found->second.shape));
  };
  std::vector<Work> all;
  for (const Operator& op : model.operators) {
    Work& work = all.emplace_back();
    if (op.nodes.empty()) continue;
    const onnx::NodeProto& head = graph.node(op.nodes.front());
    // These only read or change a shape, and cost nothing.
    if (is_any(head, {"Shape", "Size", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity"})) {
      continue;
    }

    for (const int node : op.nodes) add_flops(graph.node(node), types, work);
    // The fused nodes work on the first node's result while it is in cache, so they add no traffic.
    double read = 0;
    double written = 0;
    for (const std::string& name : std::set(head.input().begin(), head.input().end())) {
      read += bytes(name);
    }
    for (const std::string& name : graph.node(op.nodes.back()).output()) written += bytes(name);
    work.bytes = written + (is_any(head, {"Gather", "Slice"}) ? written : read);
  }
  return all;
}

}  // namespace parapipe
