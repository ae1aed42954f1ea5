// ONNX Runtime's backend: its CPU kernels, and each of its execution providers as a device.
#pragma once

#include "backends/backend.h"
#include "backends/resources.h"

namespace parapipe {

/// `library` is the shared library to load, or empty for the default one.
std::unique_ptr<Backend> make_onnxruntime_backend(Resources& resources, std::string library);

}  // namespace parapipe
