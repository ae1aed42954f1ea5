// The output folder of `plan` and `tune`.
#pragma once

#include "base/files.h"
#include "tuner/result.h"
#include "tuner/workload/deployment_result.h"

namespace parapipe {

/// Writes the front, its ends and the HTML page, and the cost table too if `with_costs`. The files
/// all appear together. Plans of an earlier run that they do not replace are removed.
///
/// A result with an empty front writes nothing, so the earlier plans stay.
void write_folder(const TuneResult& result, const Path& folder, bool with_costs);

/// The same for a workload: deployment.json, each stream's plan, and the HTML page. A workload that
/// does not fit writes nothing. Returns the files that it has written.
std::vector<Path> write_folder(const DeploymentResult& result, const Path& folder, bool with_costs);

/// Adds the file by which a session decides whether to use the plans of a folder in the cache.
void write_verdict(const TuneResult& result, const Path& folder);

}  // namespace parapipe
