// Loads a folder that `tune` has written, for a runner that moves among its plans.
#pragma once

#include <memory>

#include "runtime/setup.h"

namespace parapipe {

/// It compiles latency.json and throughput.json. The rest of the front are spare plans. If the
/// folder has its cost table, so is each lane of the front by itself, and the uncut model on each
/// core, on each team and as replicas. Throws InputError if the folder is not such a one.
std::unique_ptr<Pipeline> start_folder(const Path& model, const Path& folder,
                                       const Platform& platform);

}  // namespace parapipe
