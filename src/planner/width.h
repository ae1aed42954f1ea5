// The width of a graph, which `inspect` reports as a subgraph's parallelism.
#pragma once

#include "base/dag.h"

namespace parapipe {

/// The most nodes of which none leads to another.
int width(const Dag& dag);

}  // namespace parapipe
