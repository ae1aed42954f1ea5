#pragma once

#include "tuner/profile/measured.h"

namespace parapipe {

/// Fills in each processor's task_ms and copy_ms_per_mb, and every link of `table`, whose
/// processors are the machine's.
void measure_overheads(const EngineFactory& open_engine, const Machine& machine,
                       const Deadline& deadline, const Progress& progress, CostTable& table);

}  // namespace parapipe
