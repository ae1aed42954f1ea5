#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "base/stats.h"

namespace parapipe {

/// JSON to be written: fields stay in the order in which they were set.
using Json = nlohmann::ordered_json;

/// JSON laid out for people: a value that holds no list of objects takes one line.
std::string to_text(const Json& document);

/// `value` without the noise that sums of floating-point numbers leave in the last digits.
inline double tidy(double value) { return rounded(value, 11); }

}  // namespace parapipe
