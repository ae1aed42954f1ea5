// Repairs the bodies of If, Loop and Scan nodes in a model that ONNX Runtime has optimised.
#pragma once

#include <onnx/onnx_pb.h>

namespace parapipe::ort {

/// When ONNX Runtime saves a model with external weights, it writes each initializer of a body
/// twice, and then refuses to load the result. This keeps the first of each.
void remove_repeated_body_initializers(onnx::GraphProto& graph);

/// Gives each tensor that a body defines a name that no other graph of the model uses.
///
/// A body may reuse a name of the graph around it, and ONNX Runtime's optimisers make up the same
/// names in every graph. But a weight that we lend to a session replaces every initializer of its
/// name, in bodies too.
void make_body_names_unique(onnx::GraphProto& graph);

}  // namespace parapipe::ort
