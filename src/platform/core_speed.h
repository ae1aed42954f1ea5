#pragma once

#include <vector>

namespace parapipe {

/// The speed of each CPU on a fixed piece of arithmetic, as a fraction of the fastest one's. It
/// shows what topology files miss: a capped clock, or another program holding a core.
std::vector<double> measure_core_speeds(const std::vector<int>& cpus);

}  // namespace parapipe
