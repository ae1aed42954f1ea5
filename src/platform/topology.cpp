#include "platform/topology.h"

#include <hwloc.h>

#include <map>
#include <memory>

#include "platform/cgroup.h"
#include "platform/cpus.h"

namespace parapipe {
namespace {

using Hwloc = std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)>;

Hwloc load_hwloc() {
  hwloc_topology_t raw = nullptr;
  if (hwloc_topology_init(&raw) != 0) throw std::bad_alloc();
  Hwloc topology(raw, hwloc_topology_destroy);
  hwloc_topology_set_flags(
      raw, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED | HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
  if (hwloc_topology_load(raw) != 0) fail("hwloc cannot read this machine's topology");
  return topology;
}

std::string trimmed(std::string_view text) {
  constexpr std::string_view kBlank(" \t\n\0", 4);
  const size_t first = text.find_first_not_of(kBlank);
  if (first == std::string_view::npos) return "";
  return std::string(text.substr(first, text.find_last_not_of(kBlank) + 1 - first));
}

std::string processor_name(const Hwloc& topology, hwloc_obj_t first_cpu, const Path& root) {
  for (hwloc_obj_t object = first_cpu; object != nullptr; object = object->parent) {
    if (const char* model = hwloc_obj_get_info_by_name(object, "CPUModel")) return trimmed(model);
  }
  // Arm kernels give no model name. The last "compatible" entry names the SoC.
  if (const auto compatible = read_if_present(root / "sys/firmware/devicetree/base/compatible")) {
    const std::string entries = trimmed(*compatible);
    return entries.substr(entries.rfind('\0') + 1);
  }
  const char* architecture =
      hwloc_obj_get_info_by_name(hwloc_get_root_obj(topology.get()), "Architecture");
  return architecture != nullptr ? architecture : "unknown";
}

/// Keeps the strongest cores that the limit pays for in full.
void apply_limit(double limit, std::vector<Cpu>& cpus, const std::string& reason) {
  std::vector<Cpu*> usable;
  for (Cpu& cpu : cpus) {
    if (cpu.unusable.empty()) usable.push_back(&cpu);
  }
  std::ranges::stable_sort(usable, {}, &Cpu::design);
  for (int i = 1; i < isize(usable); ++i) {
    if (i + 1 > limit) usable[i]->unusable = reason;
  }
}

}  // namespace

Topology read_topology(const Path& root, const std::vector<int>& allowed) {
  const Hwloc hwloc = load_hwloc();
  const int kinds = hwloc_cpukinds_get_nr(hwloc.get(), 0);
  Topology topology;
  std::map<hwloc_obj_t, int> thread_in_use;  // by core
  std::vector<hwloc_obj_t> clusters;
  for (hwloc_obj_t thread = nullptr;
       (thread = hwloc_get_next_obj_by_type(hwloc.get(), HWLOC_OBJ_PU, thread)) != nullptr;) {
    if (topology.cpus.empty()) topology.name = processor_name(hwloc, thread, root);
    hwloc_obj_t core = hwloc_get_ancestor_obj_by_type(hwloc.get(), HWLOC_OBJ_CORE, thread);
    if (core == nullptr) core = thread;
    hwloc_obj_t cluster = core;
    while (cluster->parent != nullptr && hwloc_bitmap_isequal(cluster->cpuset, core->cpuset)) {
      cluster = cluster->parent;
    }
    const int kind = hwloc_cpukinds_get_by_cpuset(hwloc.get(), thread->cpuset, 0);
    Cpu cpu{.number = static_cast<int>(thread->os_index),
            .design = kind < 0 ? 0 : kinds - 1 - kind,
            .cluster = intern(clusters, cluster)};
    cpu.allowed = contains(allowed, cpu.number);
    if (!cpu.allowed) {
      cpu.unusable = "outside the process's affinity mask";
    } else if (const auto [first, is_new] = thread_in_use.emplace(core, cpu.number); !is_new) {
      cpu.unusable = fmt::format("a second hardware thread of cpu{}", first->second);
    }
    topology.cpus.push_back(std::move(cpu));
  }
  std::ranges::sort(topology.cpus, {}, &Cpu::number);
  topology.cpu_limit = cgroup_cpu_limit(root);
  if (topology.cpu_limit) {
    apply_limit(*topology.cpu_limit, topology.cpus,
                fmt::format("beyond the cgroup's CPU limit of {:g}", *topology.cpu_limit));
  }
  apply_limit(kMostUnits, topology.cpus, fmt::format("beyond the limit of {} units", kMostUnits));
  return topology;
}

Topology read_topology() { return read_topology("/", allowed_cpus()); }

}  // namespace parapipe
