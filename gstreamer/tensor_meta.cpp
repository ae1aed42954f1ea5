#include "tensor_meta.h"

#include <gst/analytics/analytics.h>
#include <parapipe/error.h>

#include <algorithm>

namespace parapipe::gstreamer {
namespace {

GstTensorDataType gstreamer_type(const std::string& output, DType type) {
  switch (type) {
    case DType::kFloat16:
      return GST_TENSOR_DATA_TYPE_FLOAT16;
    case DType::kBfloat16:
      return GST_TENSOR_DATA_TYPE_BFLOAT16;
    case DType::kFloat32:
      return GST_TENSOR_DATA_TYPE_FLOAT32;
    case DType::kFloat64:
      return GST_TENSOR_DATA_TYPE_FLOAT64;
    case DType::kInt8:
      return GST_TENSOR_DATA_TYPE_INT8;
    case DType::kInt16:
      return GST_TENSOR_DATA_TYPE_INT16;
    case DType::kInt32:
      return GST_TENSOR_DATA_TYPE_INT32;
    case DType::kInt64:
      return GST_TENSOR_DATA_TYPE_INT64;
    case DType::kBool:  // GStreamer 1.26 has no type for it
    case DType::kUint8:
      return GST_TENSOR_DATA_TYPE_UINT8;
    case DType::kUint16:
      return GST_TENSOR_DATA_TYPE_UINT16;
    case DType::kUint32:
      return GST_TENSOR_DATA_TYPE_UINT32;
    case DType::kUint64:
      return GST_TENSOR_DATA_TYPE_UINT64;
  }
  throw InputError("output '" + output + "' is " + std::string(dtype_name(type)) +
                   ", which the element cannot give as tensor metadata");
}

GstBuffer* buffer_sharing(const Tensor& tensor) {
  if (tensor.byte_size() == 0) return gst_buffer_new();
  return gst_buffer_new_wrapped_full(GST_MEMORY_FLAG_READONLY, tensor.data(), tensor.byte_size(), 0,
                                     tensor.byte_size(), new Tensor(tensor),
                                     [](gpointer held) { delete static_cast<Tensor*>(held); });
}

}  // namespace

TensorMetaWriter::TensorMetaWriter(const std::vector<TensorInfo>& outputs,
                                   const std::vector<std::string>& ids) {
  if (!ids.empty() && ids.size() != outputs.size()) {
    throw InputError("tensor-ids needs one id for each of the model's outputs, which are " +
                     std::to_string(outputs.size()));
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::string& name = outputs[i].name;
    gstreamer_type(name, outputs[i].type);
    outputs_.emplace_back(name, g_quark_from_string((ids.empty() ? name : ids[i]).c_str()));
  }
}

// gst_tensor_new_simple() refuses a scalar, and a tensor with no elements, such as the boxes of a
// frame in which nothing was found. So the fields are filled in here.
void TensorMetaWriter::attach(const Frame& outputs, GstBuffer* buffer) const {
  GstTensor** tensors = g_new(GstTensor*, outputs_.size());
  for (size_t i = 0; const auto& [name, id] : outputs_) {
    const Tensor& output = outputs.at(name);
    GstTensor* tensor = tensors[i++] = gst_tensor_alloc(output.shape().size());
    tensor->id = id;
    tensor->layout = GST_TENSOR_LAYOUT_CONTIGUOUS;
    tensor->data_type = gstreamer_type(name, output.type());
    tensor->data = buffer_sharing(output);
    tensor->dims_order = GST_TENSOR_DIM_ORDER_ROW_MAJOR;
    std::ranges::copy(output.shape(), tensor->dims);
  }
  gst_tensor_meta_set(gst_buffer_add_tensor_meta(buffer), outputs_.size(), tensors);
}

}  // namespace parapipe::gstreamer
