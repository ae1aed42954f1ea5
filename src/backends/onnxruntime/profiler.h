// Timing each operator with ONNX Runtime's own profiler.
#pragma once

#include "backends/backend.h"
#include "backends/onnxruntime/library.h"

namespace parapipe::ort {

/// As Backend::time_operators. The profiler writes to a file, so this throws RunError if TMPDIR has
/// no room for that.
std::vector<double> time_operators(const Library& library, const Model& model,
                                   const PieceRequest& uncut, const Frame& frame,
                                   const Deadline& deadline);

}  // namespace parapipe::ort
