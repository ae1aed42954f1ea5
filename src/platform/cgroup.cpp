#include "platform/cgroup.h"

#include <sstream>

#include "base/base.h"

namespace parapipe {
namespace {

/// Returns one group's quota divided by its period. The result is infinite if the group sets no
/// limit, for which cgroup v2 gives the quota as "max" and v1 as "-1".
double group_cpu_limit(const Path& group) {
  const std::string version_1 = read_if_present(group / "cpu.cfs_quota_us").value_or("") + " " +
                                read_if_present(group / "cpu.cfs_period_us").value_or("");
  std::istringstream fields(read_if_present(group / "cpu.max").value_or(version_1));

  double quota = 0;
  double period = 0;
  const bool has_limit = fields >> quota >> period && quota > 0 && period > 0;
  return has_limit ? quota / period : kInfinity;
}

}  // namespace

std::optional<double> cgroup_cpu_limit(const Path& root) {
  double limit = kInfinity;
  std::istringstream lines(read_if_present(root / "proc/self/cgroup").value_or(""));
  std::string id;
  std::string controllers;
  std::string path;

  // Each line is "id:controllers:path". In cgroup v2 the list of controllers is empty.
  while (std::getline(lines, id, ':') && std::getline(lines, controllers, ':') &&
         std::getline(lines, path)) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) {
      continue;
    }

    // Look at every folder from the mount point down. In a container the mount point is the group
    // itself, and the path below it does not exist.
    Path group = root / "sys/fs/cgroup" / controllers;
    limit = std::min(limit, group_cpu_limit(group));
    for (const Path& part : Path(path).relative_path()) {
      limit = std::min(limit, group_cpu_limit(group /= part));
    }
  }
  return limit < kInfinity ? std::optional(limit) : std::nullopt;
}

}  // namespace parapipe
