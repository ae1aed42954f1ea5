// A lane, compiled: all that the runtime needs to run it.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "backends/piece.h"
#include "base/dtype.h"
#include "compiler/wiring.h"
#include "platform/abilities.h"

namespace parapipe {

/// One call of a piece. A task usually has one. It has two if the parts that it reads must first be
/// joined on the host, and none if nothing is left for it to compute.
struct Step {
  int task;
  PiecePorts ports;
  std::unique_ptr<Piece> piece;
};

/// Where one tensor lies within a frame's buffers.
struct Placement {
  Source source;
  TensorType type;
  int block;
  size_t offset;
};

/// The memory that one frame in flight needs. Tensors whose lives cannot overlap share a block.
struct BufferPlan {
  std::vector<size_t> block_bytes;
  std::vector<Placement> placements;
};

/// A copy that a task makes at its border, because the tensor is not in its working form there.
struct Conversion {
  Source tensor;
  int task;
  Form from;
  Form to;
};

struct Program {
  /// In the order of their tasks.
  std::vector<Step> steps;

  /// One for each output of the model.
  std::vector<Source> outputs;

  /// Tensors that have no placement are allocated anew in each frame.
  BufferPlan buffers;

  /// The pieces make these themselves. The list tells the profiler which costs it must measure.
  std::vector<Conversion> conversions;
};

}  // namespace parapipe
