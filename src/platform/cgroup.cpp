#include "platform/cgroup.h"

#include <sstream>

#include "base/base.h"
#include "platform/named_numbers.h"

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

/// The folders of all the groups that enclose this process and may have this controller.
std::vector<Path> enclosing_groups(const Path& root, const std::string& controller) {
  std::vector<Path> groups;
  std::istringstream lines(read_if_present(root / "proc/self/cgroup").value_or(""));
  std::string id;
  std::string controllers;
  std::string path;

  // Each line is "id:controllers:path". In cgroup v2 the list of controllers is empty.
  while (std::getline(lines, id, ':') && std::getline(lines, controllers, ':') &&
         std::getline(lines, path)) {
    const bool is_listed =
        ("," + controllers + ",").find("," + controller + ",") != std::string::npos;
    if (!controllers.empty() && !is_listed) continue;

    // Look at every folder from the mount point down. In a container the mount point is the group
    // itself, and the path below it does not exist.
    groups.push_back(root / "sys/fs/cgroup" / controllers);
    for (const Path& part : Path(path).relative_path()) groups.push_back(groups.back() / part);
  }
  return groups;
}

/// The bytes that one group may still take. A group that sets no limit has "max" in cgroup v2, and
/// a huge number in v1. Above memory.high a process is not killed, but it is slowed to a crawl.
double group_free_bytes(const Path& group) {
  double limit = kInfinity;
  for (const char* file : {"memory.max", "memory.high", "memory.limit_in_bytes"}) {
    limit = std::min(limit, read_number(group / file).value_or(kInfinity));
  }
  if (limit == kInfinity) return kInfinity;

  const std::optional<double> version_2 = read_number(group / "memory.current");
  double used = version_2.value_or(read_number(group / "memory.usage_in_bytes").value_or(0));

  // The kernel gives up its cache of files before it kills anything.
  const std::string prefix = version_2 ? "" : "total_";
  for (const char* cached : {"inactive_file", "active_file"}) {
    used -= read_named_number(group / "memory.stat", prefix + cached).value_or(0);
  }
  return std::max(0.0, limit - std::max(0.0, used));
}

}  // namespace

std::optional<double> cgroup_cpu_limit(const Path& root) {
  double limit = kInfinity;
  for (const Path& group : enclosing_groups(root, "cpu")) {
    limit = std::min(limit, group_cpu_limit(group));
  }
  return limit < kInfinity ? std::optional(limit) : std::nullopt;
}

double cgroup_throttled_ms(const Path& root) {
  double total_ms = 0;
  for (const Path& group : enclosing_groups(root, "cpu")) {
    total_ms += read_named_number(group / "cpu.stat", "throttled_usec").value_or(0) / 1e3;
    total_ms += read_named_number(group / "cpu.stat", "throttled_time").value_or(0) / 1e6;
  }
  return total_ms;
}

double cgroup_free_bytes(const Path& root) {
  double least = kInfinity;
  for (const Path& group : enclosing_groups(root, "memory")) {
    least = std::min(least, group_free_bytes(group));
  }
  return least;
}

}  // namespace parapipe
