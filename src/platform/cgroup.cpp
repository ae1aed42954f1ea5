#include "platform/cgroup.h"

#include <sstream>

#include "base/base.h"

namespace parapipe {
namespace {

/// Infinite if the group sets no limit: version 2 then says "max", and version 1 "-1".
double limit_of(const Path& group) {
  std::istringstream fields(
      read_if_present(group / "cpu.max")
          .value_or(read_if_present(group / "cpu.cfs_quota_us").value_or("") + " " +
                    read_if_present(group / "cpu.cfs_period_us").value_or("")));
  double quota = 0;
  double period = 0;
  return fields >> quota >> period && quota > 0 && period > 0 ? quota / period : kInfinity;
}

}  // namespace

std::optional<double> cgroup_cpu_limit(const Path& root) {
  double limit = kInfinity;
  std::istringstream lines(read_if_present(root / "proc/self/cgroup").value_or(""));
  std::string id;
  std::string controllers;
  std::string path;
  while (std::getline(lines, id, ':') && std::getline(lines, controllers, ':') &&
         std::getline(lines, path)) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) {
      continue;
    }
    // In a container the mount is the group itself, and the path below it does not exist.
    Path group = root / "sys/fs/cgroup" / controllers;
    limit = std::min(limit, limit_of(group));
    for (const Path& part : Path(path).relative_path())
      limit = std::min(limit, limit_of(group /= part));
  }
  return limit < kInfinity ? std::optional(limit) : std::nullopt;
}

}  // namespace parapipe
