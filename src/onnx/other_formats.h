// Recognises the files that people give in place of an ONNX model.
#pragma once

#include <string_view>

namespace parapipe {

/// For the content of a file that did not parse as ONNX. Throws InputError, which names its format
/// and says how to get an ONNX model. If the format is not known either, the error says so.
[[noreturn]] void refuse_other_format(std::string_view content);

}  // namespace parapipe
