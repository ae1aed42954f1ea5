// ONNX Runtime's backend: its CPU kernels, and each of its execution providers as a device.
#pragma once

#include "backends/backend.h"
#include "backends/resources.h"

namespace parapipe {

/// `library` is the shared library to load, or empty for the default one.
std::unique_ptr<Backend> make_onnxruntime_backend(Resources& resources, std::string library);

/// The library that the backend would load now: an absolute path, or a name for the system to find.
std::string onnxruntime_library_file(const std::string& library);

}  // namespace parapipe
