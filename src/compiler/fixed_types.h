// The sizes that a model's tensors have in every frame, which decide how its operators may split.
#pragma once

#include "backends/inspector.h"
#include "base/disk_cache.h"

namespace parapipe {

/// Reads them from the cache under `key`, or else asks the inspector and stores them there. They
/// are empty for a model that is too large to ask about, and nothing is then split.
FixedTypes find_fixed_types(const Model& model, Inspector& inspector, const DiskCache& cache,
                            const Digest& key);

}  // namespace parapipe
