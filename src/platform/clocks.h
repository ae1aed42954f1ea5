#pragma once

#include <string>
#include <vector>

#include "base/files.h"

namespace parapipe {

/// What will make these CPUs' speed change or fall short while they are measured: a governor, a
/// capped clock or heat. `root` stands for "/".
std::vector<std::string> clock_warnings(const Path& root, const std::vector<int>& cpus);

}  // namespace parapipe
