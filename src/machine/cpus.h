// CPU numbers: their names in files, and binding threads to them.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "plan/workload.h"

namespace parapipe {

/// The processor on these CPUs, named after them: "cpu2", "cpu0-3" or "cpu0,2,4-5". Such a name
/// needs no description, so it means the same in every cost table and plan.
Processor cpu_processor(const std::vector<int>& cpus);

/// The CPUs that such a name stands for, or nothing if it is another kind of name.
std::optional<std::vector<int>> parse_cpu_name(std::string_view name);

/// The CPUs among a processor's units, in its order.
std::vector<int> cpus_of(const Processor& processor);

/// The process's affinity mask.
std::vector<int> allowed_cpus();

/// Throws RunError if the system refuses.
void pin_this_thread(int cpu);

/// Runs `work` on a new thread pinned to `cpu`, waits, and passes on its exception.
void run_pinned(int cpu, const std::function<void()>& work);

}  // namespace parapipe
