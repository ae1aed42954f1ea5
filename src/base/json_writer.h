// Writing JSON files that people can read and compare.
#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "base/stats.h"

namespace parapipe {

/// A JSON value that is being built for output. Its fields stay in the order in which they were
/// set.
using Json = nlohmann::ordered_json;

/// Formats a document as text. Lists of objects are spread over several lines, and a value that
/// holds no such list stays on one.
std::string to_text(const Json& document);

/// Rounds away the noise that floating-point sums leave in the last digits, so that a file says 0.3
/// instead of 0.30000000000000004.
inline double tidy(double value) { return rounded(value, 11); }

}  // namespace parapipe
