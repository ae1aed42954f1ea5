// Has ONNX Runtime optimise all of a lane's CPU tasks as one model, which is cut afterwards.
//
// ONNX Runtime computes on images in a blocked layout (NCHWc). Pieces that were optimised one by
// one would each convert their tensors to that layout and back, which costs a convolutional network
// 10 to 30% of its time. Pieces that are cut from one optimised graph pass blocked tensors instead.
// The price is that this file and blocked_*.h lean on ONNX Runtime's internals: the names that its
// optimisers give, and what stops their fusions.
#pragma once

#include "backends/backend.h"
#include "backends/onnxruntime/library.h"

namespace parapipe::ort {

/// As Backend::optimise. Each node is tagged with its operator. ONNX Runtime can hand over its
/// result only as a file, so this throws RunError if TMPDIR has no room for the weights.
OptimisedModel optimise(const Library& library, const Model& model, const Borders& borders);

}  // namespace parapipe::ort
