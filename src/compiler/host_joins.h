// Lets a processor that cannot slice and join tensors read the result of a split operator.
//
// A split adds Slice and Concat nodes that put together what a reader needs from the parts, and
// the cut gives those nodes to the reader's piece. Many accelerators do not take them. So they are
// moved into a piece of their own, which runs on the host just before the reader, in the same task.
// The cost model charges the reader for a join wherever it is made.
#pragma once

#include <vector>

#include "compiler/lowering.h"

namespace parapipe {

/// The positions of the nodes that splits added to slice and join tensors while a frame runs.
std::vector<int> join_nodes(const Model& model);

/// `pieces` are cut from the model's own graph. Their new ports have no types yet.
void move_joins_to_the_host(const Model& model, std::vector<LoweredPiece>& pieces);

}  // namespace parapipe
