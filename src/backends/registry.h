// The engines that parapipe knows, beside ONNX Runtime's CPU. To add one, list it in backends.cpp.
#pragma once

#include <string>
#include <vector>

#include "backends/backend.h"

namespace parapipe {

std::vector<std::string> backend_names();

/// Started on first use, and kept. Throws InputError, saying why, if it is missing.
Backend& find_backend(const std::string& name, const std::string& ort_library);

}  // namespace parapipe
