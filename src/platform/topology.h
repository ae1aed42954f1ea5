// What the operating system says of this machine's cores. Nothing here is measured.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/files.h"

namespace parapipe {

/// One of the operating system's CPUs: a core, or a further hardware thread of one.
struct Cpu {
  int number = 0;
  /// Equal for cores of one design and top clock; 0 is the strongest.
  int design = 0;
  /// Equal for cores that share a cluster or a cache.
  int cluster = 0;
  /// Why discovery leaves it out; empty if it is used.
  std::string unusable;
  /// Whether a thread may be pinned to it, as a SoC file or a plan may ask even if it is left out.
  bool allowed = true;
};

struct Topology {
  /// The processor's model name.
  std::string name;
  std::vector<Cpu> cpus;
  std::optional<double> cpu_limit;
};

/// `root` stands for "/" (hwloc takes that from HWLOC_FSROOT instead), and `allowed` for the
/// affinity mask.
Topology read_topology(const Path& root, const std::vector<int>& allowed);
Topology read_topology();

}  // namespace parapipe
