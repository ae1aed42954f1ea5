#pragma once

#include "backends/inspector.h"
#include "backends/onnxruntime/library.h"

namespace parapipe::ort {

/// Answers questions about a whole model by loading it into ONNX Runtime's CPU.
std::unique_ptr<Inspector> make_inspector(const Library& library, Model model);

}  // namespace parapipe::ort
