// Explains ONNX Runtime's errors.
#pragma once

#include <string>
#include <string_view>

namespace parapipe::ort {

/// Returns a sentence of ours, which names the node at fault and the likely cure as far as the
/// message tells them, followed by ONNX Runtime's own words. A message of an unknown kind is only
/// made plain.
std::string explain_error(std::string_view message);

}  // namespace parapipe::ort
