// CPU numbers: their names in files, and binding threads to them.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/plan_scope.h"

namespace parapipe {

/// The processor on these CPUs, named after them: "cpu2", "cpu0-3" or "cpu4-5,0". Such a name
/// needs no description, so it means the same in every cost table and plan. The first CPU leads a
/// team, and runs what cannot be divided. With `parts`, the name ends like "/7": see chunks_of().
Processor cpu_processor(const std::vector<int>& cpus, int parts = 0);

/// The CPUs that such a name stands for, or nothing if it is another kind of name.
std::optional<std::vector<int>> parse_cpu_name(std::string_view name);

/// Into how many parts a team divides each operator, for its cores to take as they come free. It is
/// the number that ends its name, after a slash; 0 means one for each core.
int chunks_of(const Processor& processor);

/// The CPUs among a processor's units, in its order.
std::vector<int> cpus_of(const Processor& processor);

/// The CPU on which a processor's worker runs.
int leading_cpu(const Processor& processor);

/// The process's affinity mask.
std::vector<int> allowed_cpus();

/// Throws RunError if the system refuses.
void pin_this_thread(int cpu);

/// Runs `work` on a new thread pinned to `cpu`, waits, and passes on its exception.
void run_pinned(int cpu, const std::function<void()>& work);

/// The same on any of `cpus`, or on any CPU at all if there are none.
void run_within(const std::vector<int>& cpus, const std::function<void()>& work);

}  // namespace parapipe
