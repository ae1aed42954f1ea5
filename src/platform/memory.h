// How much memory this process holds, and how much more it can get.
#pragma once

#include "base/files.h"

namespace parapipe {

/// In megabytes.
struct MemoryReading {
  /// What the process holds now, and the most that it has ever held. They are 0 where unknown.
  double resident_mb = 0;
  double peak_mb = 0;

  /// What it can take without swapping or being killed: the least that the machine and its control
  /// groups have free. It is infinite where unknown.
  double available_mb = 0;
};

/// `root` is "/", except in tests.
MemoryReading read_memory(const Path& root);

/// Whether the files of this folder take memory, as those of a tmpfs do.
bool keeps_files_in_memory(const Path& folder);

}  // namespace parapipe
