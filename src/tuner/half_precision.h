// What tuning does about the processors that compute in half precision.
#pragma once

#include <string>
#include <vector>

#include "formats/cost_table.h"
#include "runtime/verify.h"
#include "tuner/workbench.h"

namespace parapipe {

/// If the whole model would be too far off on such a processor, this takes the operators that cause
/// most of the error away from it in the table. Returns a note on each engine for which it did.
std::vector<std::string> keep_sensitive_operators_exact(const Workbench& bench,
                                                        const Reference& reference,
                                                        const Deadline& deadline, CostTable& table);

/// A note on what the machine's half_processors, which were left out, would gain over the quickest
/// plan without them. There must be some.
std::string gain_of_half(const Workbench& bench, const Reference& reference, const CostTable& table,
                         const Plan& quickest, const Deadline& deadline);

}  // namespace parapipe
