#include "platform/memory.h"

#include <linux/magic.h>
#include <sys/vfs.h>

#include "formats/cost_table.h"
#include "platform/cgroup.h"
#include "platform/named_numbers.h"

namespace parapipe {

MemoryReading read_memory(const Path& root) {
  const auto read_mb = [&](const char* file, const char* name, double unknown) {
    constexpr double kBytesPerKibibyte = 1024;
    return read_named_number(root / file, name).value_or(unknown) * kBytesPerKibibyte / kBytesPerMb;
  };
  return {.resident_mb = read_mb("proc/self/status", "VmRSS:", 0),
          .peak_mb = read_mb("proc/self/status", "VmHWM:", 0),
          .available_mb = std::min(read_mb("proc/meminfo", "MemAvailable:", kInfinity),
                                   cgroup_free_bytes(root) / kBytesPerMb)};
}

bool keeps_files_in_memory(const Path& folder) {
  struct statfs system{};
  return ::statfs(folder.c_str(), &system) == 0 && system.f_type == TMPFS_MAGIC;
}

}  // namespace parapipe
