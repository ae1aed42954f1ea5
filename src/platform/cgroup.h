// Finds the limit that a container or a service manager puts on this process's CPU time. Using more
// cores than that would get the process throttled.
#pragma once

#include <optional>

#include "base/files.h"

namespace parapipe {

/// Returns how many CPUs' worth of time the process's control groups allow it, or nothing if they
/// set no limit. It understands cgroup v1 and v2, and takes the lowest limit of all enclosing
/// groups. `root` is "/", except in tests.
std::optional<double> cgroup_cpu_limit(const Path& root);

}  // namespace parapipe
