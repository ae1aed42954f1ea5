// Finds the limits that a container or a service manager puts on this process's CPU time and
// memory. Using more cores than that would get the process throttled, and more memory would get it
// killed.
#pragma once

#include <optional>

#include "base/files.h"

namespace parapipe {

/// Returns how many CPUs' worth of time the process's control groups allow it, or nothing if they
/// set no limit. It understands cgroup v1 and v2, and takes the lowest limit of all enclosing
/// groups. `root` is "/", except in tests.
std::optional<double> cgroup_cpu_limit(const Path& root);

/// Returns for how long the process's control groups have been throttled since they were made,
/// summed over the CPUs.
double cgroup_throttled_ms(const Path& root);

/// Returns how much more memory the process's control groups allow. It is infinite, or far above
/// any real memory, if they set no limit.
double cgroup_free_bytes(const Path& root);

}  // namespace parapipe
