#pragma once

#include <optional>

#include "base/files.h"

namespace parapipe {

/// How many CPUs' worth of time the process's control groups allow it, if they set a limit. Reads
/// both versions of the interface, and every enclosing group. `root` stands for "/".
std::optional<double> cgroup_cpu_limit(const Path& root);

}  // namespace parapipe
