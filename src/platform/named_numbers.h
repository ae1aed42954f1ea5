// Reads the kernel's files in which each line has a name and then numbers, such as /proc/meminfo.
#pragma once

#include <optional>
#include <string>

#include "base/files.h"

namespace parapipe {

/// Returns the first number on the line whose first word is `name`, or nothing if there is none.
std::optional<double> read_named_number(const Path& file, const std::string& name);

}  // namespace parapipe
