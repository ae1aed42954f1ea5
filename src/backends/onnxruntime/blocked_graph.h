// ONNX Runtime keeps images in a blocked layout (NCHWc), between ReorderInput and ReorderOutput
// nodes. This is what the rewrites of such a graph share.
#pragma once

#include <string>

#include "backends/onnxruntime/library.h"
#include "onnx/onnx_model.h"

namespace parapipe::ort {

inline constexpr const char* kBlockedDomain = "com.microsoft.nchwc";

/// Whether it is this node of the blocked domain, with the channels first outside it.
bool is_blocked(const onnx::NodeProto& node, std::string_view type);

/// How many channels make a block on this CPU. They are padded to whole blocks.
int64_t block_size(const Library& library);

/// Adds tensors to a graph under names that start with `prefix`.
class Additions {
 public:
  Additions(onnx::GraphProto& graph, std::string prefix)
      : graph_(graph), prefix_(std::move(prefix)) {}

  std::string name() { return prefix_ + std::to_string(count_++); }
  std::string constant(const Shape& values);
  std::string reshaped(const std::string& tensor, const Shape& shape);

 private:
  onnx::GraphProto& graph_;
  std::string prefix_;
  int count_ = 0;
};

}  // namespace parapipe::ort
