#include "backends/onnxruntime/old_opsets.h"

#include <set>
#include <string_view>

#include "onnx/nodes.h"
#include "onnx/onnx_model.h"

namespace parapipe::ort {
namespace {

/// Going by ONNX's changelog, these gained at most new types, attributes and negative axes between
/// opsets 7 and 11. Others, such as Clip, Pad and Resize, changed their inputs.
bool is_unchanged_since_opset_7(std::string_view op_type) {
  static const std::set<std::string_view> types = {
      // Layers
      "AveragePool", "Conv", "ConvTranspose", "Gemm", "GlobalAveragePool", "GlobalMaxPool", "GRU",
      "InstanceNormalization", "LogSoftmax", "LRN", "LSTM", "MatMul", "MaxPool", "Softmax",
      // Operators on each element
      "Abs", "Add", "Cast", "Cos", "Div", "Elu", "Erf", "Exp", "HardSigmoid", "LeakyRelu", "Log",
      "Max", "Min", "Mul", "Neg", "Pow", "PRelu", "Relu", "Sigmoid", "Sin", "Softplus", "Sqrt",
      "Sub", "Sum", "Tanh", "Where",
      // Reductions
      "ArgMax", "ReduceL2", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceSum",
      // Shapes and copies
      "Concat", "DepthToSpace", "Expand", "Flatten", "Gather", "Identity", "Reshape", "Shape",
      "SpaceToDepth", "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze",
      // Quantised operators
      "ConvInteger", "DequantizeLinear", "MatMulInteger", "QLinearConv", "QLinearMatMul",
      "QuantizeLinear"};
  return types.contains(op_type);
}

}  // namespace

bool means_the_same_from_opset_11(const onnx::ModelProto& model) {
  const int64_t opset = default_opset(model);
  if (opset >= 11) return true;
  if (opset < 7 || model.functions_size() > 0) return false;

  return std::ranges::all_of(model.graph().node(), [&](const onnx::NodeProto& node) {
    const bool has_opset_of_its_own = !is_standard(node, node.op_type());
    return has_opset_of_its_own || is_unchanged_since_opset_7(node.op_type()) ||
           (opset >= 9 && node.op_type() == "BatchNormalization") ||
           (opset >= 10 && node.op_type() == "Slice");
  });
}

}  // namespace parapipe::ort
