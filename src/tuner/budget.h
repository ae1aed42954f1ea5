// How much time and memory profiling and tuning need at the least, and how much they may take.
#pragma once

#include <optional>

#include "base/clock.h"
#include "platform/machine.h"
#include "platform/memory.h"
#include "tuner/footprint.h"

namespace parapipe {

/// Whether there is time for a step that could be left out. One that is very short is always taken,
/// so that a small model gives a complete result under any limit.
bool can_afford(double step_ms, const Deadline& deadline);

/// The time of the steps that profiling cannot leave out, once the footprint has been measured.
double least_profiling_ms(const Footprint& footprint, const Machine& machine);

/// The same for the rest of tuning, which has to check and measure the baselines.
double least_benchmark_ms(const Footprint& footprint, const Machine& machine);

/// The time that writing the results takes, which grows with the model as its loading time does.
double writing_ms(const Footprint& footprint);

/// The megabytes that PARAPIPE_TUNE_MB allows, if it is set. Throws InputError if it is no number.
std::optional<double> chosen_memory_limit_mb();

/// The most that the process should hold: three times the peak of a program that only runs the
/// model, on top of what the application holds. `before_mb` is the process's memory without the
/// model. Each further engine that the user has brought in may add one such peak.
double usual_memory_limit_mb(const Footprint& footprint, double before_mb, int further_engines = 0);

/// Throws RunError, saying what is needed and what there is, unless the process can take `more_mb`
/// within both the system's limit and the chosen one.
void require_memory(const std::string& model_name, double more_mb, const MemoryReading& memory,
                    std::optional<double> chosen_limit_mb);

}  // namespace parapipe
