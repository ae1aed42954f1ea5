// Which graphs of an old operator set may be declared as a newer one without any change.
#pragma once

#include <onnx/onnx_pb.h>

namespace parapipe::ort {

/// Whether the model's opset is 11 or later, or each of its nodes would compute the same in opset
/// 11. Many published networks have opsets from 7 to 10, and most of their nodes would.
bool means_the_same_from_opset_11(const onnx::ModelProto& model);

}  // namespace parapipe::ort
