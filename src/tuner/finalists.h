// Which of the predicted plans and baselines are worth measuring.
#pragma once

#include "planner/options.h"
#include "tuner/benchmark.h"
#include "tuner/result.h"

namespace parapipe {

/// Enters the finalists of `result` in the benchmark, the most important first, for as long as the
/// deadline allows. It adds a note to `result` for any that is dropped or left out.
void enter_finalists(Benchmark& benchmark, Mode mode, const Deadline& deadline, TuneResult& result);

}  // namespace parapipe
