// A board's cores, as the files in which the kernel describes them.
#pragma once

#include "base/base.h"
#include "base/environment.h"
#include "made_up_root.h"
#include "platform/topology.h"

namespace parapipe {

struct Cluster {
  int cpus;
  int capacity;
  int threads_per_core = 1;
  /// x86 kernels give a top clock in place of a capacity.
  const char* measure = "cpu_capacity";
};

class MadeUpBoard : public MadeUpRoot {
 protected:
  void add_cpus(const std::vector<Cluster>& clusters) {
    for (const Cluster& cluster : clusters) cpu_count_ += cluster.cpus;
    const auto mask = [](int first, int count) {
      return fmt::format("{:x}", ((1U << count) - 1) << first);
    };
    put("sys/devices/system/cpu/online", fmt::format("0-{}", cpu_count_ - 1));
    put("proc/cpuinfo", "");
    for (int cpu = 0; const Cluster& cluster : clusters) {
      for (const int first = cpu; cpu < first + cluster.cpus; ++cpu) {
        const std::string at = fmt::format("sys/devices/system/cpu/cpu{}/", cpu);
        const int core = cpu - cpu % cluster.threads_per_core;
        put(at + cluster.measure, std::to_string(cluster.capacity));
        put(at + "topology/core_id", std::to_string(core));
        put(at + "topology/core_cpus", mask(core, cluster.threads_per_core));
        put(at + "topology/cluster_id", std::to_string(first));
        put(at + "topology/cluster_cpus", mask(first, cluster.cpus));
        put(at + "topology/physical_package_id", "0");
        put(at + "topology/package_cpus", mask(0, cpu_count_));
      }
    }
  }

  /// `allowed` stands for the affinity mask.
  Topology topology(const std::vector<int>& allowed) const {
    // hwloc takes another root only from the environment.
    const EngineVariable made_up_root("HWLOC_FSROOT", root().c_str());
    return read_topology(root(), allowed);
  }
  Topology topology() const { return topology(indices(cpu_count_)); }

 private:
  int cpu_count_ = 0;
};

}  // namespace parapipe
