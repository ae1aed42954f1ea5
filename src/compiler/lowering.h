// The compiler's first pass, and its slowest: from one backend's tasks to graphs that the backend
// can compile. The result is plain data, which is what makes it possible to cache.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "backends/backend.h"
#include "compiler/wiring.h"
#include "formats/plan.h"

namespace parapipe {

/// A piece before it is compiled.
struct LoweredPiece {
  int task = 0;

  /// An input that another piece makes has its type, and also its sizes where those can be trusted.
  OnnxModel graph;

  /// Where each of the graph's inputs comes from.
  std::vector<Source> inputs;

  /// Whether the graph is the backend's own rewriting, rather than portable ONNX.
  bool is_optimised = false;

  /// Whether it only joins parts for the task's own piece, and so goes to the reference backend.
  bool is_host_join = false;

  /// The key of the lowering that made it, which covers the values of its weights.
  Digest origin;

  std::vector<Source> outputs() const;
};

/// Some or all of a lane's tasks. What they read from the lane's other tasks looks to them like an
/// input of the frame, and what they make for those looks like an output of the model.
struct LoweredTasks {
  /// In the order of their tasks.
  std::vector<LoweredPiece> pieces;
  std::vector<Source> outputs;

  /// The values between pieces that are not row-major, with those that other engines make.
  std::map<Source, Layout> layouts;
};

struct LoweringJob {
  /// With the lane's splits applied.
  const Model& model;
  const std::vector<Task>& tasks;

  /// By task, whether it is one of those to lower. They all have this engine.
  std::vector<bool> is_own;
  const EngineChoice& engine;

  /// By task, the Backend::channel_block() of its engine.
  std::vector<int> channel_blocks;

  /// Whether the lane's buffers will be planned, for which the pieces must keep their sizes.
  bool wants_sizes;

  /// At work on the model as it was before any splits.
  Inspector& inspector;

  /// Gives the result of port_types() for the model. That is slow, and often not needed.
  std::function<const TypeProtos&()> types;
};

/// Has the backend optimise the tasks as one model, and cuts the result. Returns nothing if the
/// backend does not optimise. Throws RunError if it tries and fails.
std::optional<LoweredTasks> lower_optimised(const LoweringJob& job, Backend& backend);

/// Cuts the user's own graph. Throws RunError if a value that is no tensor of numbers would have to
/// pass between two engines. `shares_nodes` is as for cut().
LoweredTasks lower_portable(const LoweringJob& job, const Abilities& abilities,
                            bool shares_nodes = true);

/// The types of all tensors that a cut of the model's own graph can pass between pieces, with only
/// the sizes that hold for every frame. `inspector` is at work on `model`.
TypeProtos port_types(const Model& model, Inspector& inspector);

/// The same for a result of split_model(), given the port types of the model that was split.
TypeProtos port_types_after_splits(const Model& split, TypeProtos of_whole);

}  // namespace parapipe
