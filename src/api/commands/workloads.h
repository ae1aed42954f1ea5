// `plan` and `tune` on a workload.
#pragma once

#include "api/commands/arguments.h"

namespace parapipe {

commands::Report plan_streams(const Path& workload, const Path& folder, const Arguments& arguments);
commands::Report tune_streams(const Path& workload, const Path& folder, const Arguments& arguments);

/// For those commands on a single model. Throws InputError for a flag that only a workload takes.
void refuse_flags_of_workloads(const Arguments& arguments);

}  // namespace parapipe
