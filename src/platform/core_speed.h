// Measures how fast each core really is. This reveals what the system's topology files do not, such
// as a capped clock or another program that occupies a core.
#pragma once

#include <vector>

namespace parapipe {

/// Times a fixed piece of arithmetic on each CPU, and returns each one's speed as a fraction of the
/// fastest. If the cores differ, this takes at least a second.
std::vector<double> measure_core_speeds(const std::vector<int>& cpus);

}  // namespace parapipe
