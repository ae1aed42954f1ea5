// The names by which files refer to CPUs and teams of CPUs, and pinning threads to those CPUs.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/plan_scope.h"

namespace parapipe {

/// Returns the processor that consists of these CPUs. It is named after them, as in "cpu2",
/// "cpu0-3" or "cpu4-5,0", so the name means the same in every cost table and plan. In a team, the
/// first CPU is the leader, and runs the work that cannot be divided. If `chunks` is positive, it
/// is the team's number of chunks, and the name ends like "/7". See chunks_of().
Processor cpu_processor(const std::vector<int>& cpus, int chunks = 0);

/// Returns the CPUs that a name such as "cpu0-3" stands for, or nothing if it is not such a name.
std::optional<std::vector<int>> parse_cpu_name(std::string_view name);

/// Returns the number of chunks into which a team divides each operator. For example, "cpu0-1/10"
/// makes ten. Each core takes another chunk when it becomes free, so a fast core does more of them.
/// The result is 0 if the name gives no number, which means one chunk for each core.
int chunks_of(const Processor& processor);

/// Returns the CPUs among a processor's units, in the order of the units.
std::vector<int> cpus_of(const Processor& processor);

/// Returns the CPU on which a processor's worker runs: its first CPU, or its driver core if it has
/// no CPU among its units.
int leading_cpu(const Processor& processor);

/// Returns the CPUs in the process's affinity mask.
std::vector<int> allowed_cpus();

/// What the system's scheduler knows of a thread's importance. A new thread inherits it.
struct ThreadPriority {
  int policy;
  int real_time_priority;
  int nice;

  auto operator<=>(const ThreadPriority&) const = default;
};
ThreadPriority priority_of_this_thread();

/// Linux lets a thread that wakes interrupt a running one only if it has the shorter time slice,
/// and it may otherwise wait for milliseconds. Kernels before 6.12 ignore the request.
void ask_for_a_short_time_slice();

/// Restricts the calling thread to one CPU. Throws RunError if the system refuses.
void pin_this_thread(int cpu);

/// Runs `work` on a new thread that is pinned to `cpu`, waits for it, and rethrows any exception.
/// The caller's own affinity does not change.
void run_pinned(int cpu, const std::function<void()>& work);

/// Does the same on a thread that may use any of `cpus`. If the list is empty, the thread inherits
/// the caller's affinity.
void run_within(const std::vector<int>& cpus, const std::function<void()>& work);

}  // namespace parapipe
