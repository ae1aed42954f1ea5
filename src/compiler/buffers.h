// Where the tensors between a lane's tasks lie, planned once if their sizes are fixed.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "base/dtype.h"
#include "compiler/wiring.h"
#include "formats/plan.h"
#include "onnx/onnx_model.h"

namespace parapipe {

/// Beyond these, planning takes long or holds much memory that is not in use.
inline constexpr int kMostPlannedTasks = 2048;
inline constexpr int kMostPlannedFrames = 4;

struct Placement {
  Source source;
  TensorType type;
  int block;
  size_t offset;
};

/// For one frame in flight. Tensors whose lives cannot overlap share a block.
struct BufferPlan {
  std::vector<size_t> block_bytes;
  std::vector<Placement> placements;
};

/// Is told of a lane's pieces in their order.
class BufferPlanner {
 public:
  /// `wiring` must outlive the planner, and changes with remove_joins().
  explicit BufferPlanner(Wiring& wiring) : wiring_(wiring) {}

  /// Takes out of a piece each Concat that only lays results of earlier pieces end to end. Those
  /// are then written straight into one buffer.
  void remove_joins(int task, OnnxModel& piece, std::map<Source, onnx::TypeProto>& types);
  /// Does nothing unless the type is a tensor of fixed size.
  void add(const Source& source, const onnx::TypeProto& type);

  /// `inputs` is the lane's task graph, and `units` has each task's.
  BufferPlan finish(const Lane& lane, const Dag& inputs,
                    const std::vector<std::vector<std::string>>& units) const;

 private:
  struct Entry {
    TensorType type;
    /// The joined tensor of which it is a stretch, if any.
    std::optional<Source> within;
    size_t offset = 0;
  };
  std::optional<TensorType> joined_type(const std::vector<Source>& members, int64_t axis) const;

  Wiring& wiring_;
  std::map<Source, Entry> entries_;
};

}  // namespace parapipe
