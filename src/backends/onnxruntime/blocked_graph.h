// Helpers for rewriting a graph that ONNX Runtime has optimised.
//
// On x86-64, ONNX Runtime's fast kernels keep images in a blocked layout, NCHWc, where a block of
// channels is the innermost axis. The optimiser inserts a ReorderInput node where a tensor enters
// that layout, and a ReorderOutput node where it returns to ordinary NCHW. Each is a copy of the
// whole tensor. The rewrites in blocked_elementwise.h and blocked_rows.h remove many of them.
#pragma once

#include <string>

#include "backends/onnxruntime/library.h"
#include "onnx/onnx_model.h"

namespace parapipe::ort {

inline constexpr const char* kBlockedDomain = "com.microsoft.nchwc";

/// Returns whether the node has this type in the blocked domain. Reorder nodes that convert from or
/// to channels-last tensors do not count.
bool is_blocked(const onnx::NodeProto& node, std::string_view type);

/// Returns the number of channels in a block on this CPU. A blocked tensor's channels are padded to
/// a multiple of it. Finding it out creates a small session, so keep the result.
int64_t block_size(const Library& library);

/// Adds tensors to a graph, under unique names that start with `prefix`.
class Additions {
 public:
  Additions(onnx::GraphProto& graph, std::string prefix)
      : graph_(graph), prefix_(std::move(prefix)) {}

  /// Returns a name that has not been used yet.
  std::string name() { return prefix_ + std::to_string(count_++); }
  /// Adds a list of integers as an initializer, and returns its name.
  std::string constant(const Shape& values);
  /// Adds a Reshape of `tensor`, and returns the name of its result.
  std::string reshaped(const std::string& tensor, const Shape& shape);

 private:
  onnx::GraphProto& graph_;
  std::string prefix_;
  int count_ = 0;
};

}  // namespace parapipe::ort
