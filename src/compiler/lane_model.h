// Private to the files that implement Compiler.
#pragma once

#include <optional>
#include <vector>

#include "compiler/buffers.h"
#include "compiler/compiler.h"
#include "onnx/nodes.h"
#include "onnx/split.h"

namespace parapipe {

/// The model as one lane runs it, with its splits applied. Making that and inferring its types are
/// slow, and are not needed if the lane is cached, so each waits until it is asked for.
class LaneModel {
 public:
  /// `engines` has that of each task.
  LaneModel(Compiler& compiler, const Lane& given, const std::vector<EngineChoice>& engines)
      : lane(given), compiler_(compiler) {
    const auto takes_layers = [&](const EngineChoice& engine) {
      return compiler.abilities(engine).takes_layers;
    };
    const auto folds_constants = [&](const EngineChoice& engine) {
      return compiler.abilities(engine).wants_constants_folded();
    };
    const auto reads_a_shape = [](const onnx::NodeProto& node) {
      return is_standard(node, "Shape");
    };
    fixes_shapes = !lane.splits.empty() ||
                   (std::ranges::any_of(engines, folds_constants) &&
                    std::ranges::any_of(compiler.model_.onnx->proto.graph().node(), reads_a_shape));

    // A lane of one engine that optimises has no use for these, and finding them out takes time.
    const bool has_portable_pieces = std::ranges::any_of(engines, takes_layers);
    for (const EngineChoice& engine : engines) {
      channel_blocks.push_back(has_portable_pieces ? compiler.channel_block(engine) : 0);
    }
  }

  LoweringJob job(const std::vector<bool>& is_own, const EngineChoice& engine) {
    return {.model = model(),
            .tasks = lane.tasks,
            .is_own = is_own,
            .engine = engine,
            .channel_blocks = channel_blocks,
            .wants_sizes = is_worth_planning_buffers(lane),
            .inspector = compiler_.inspector(),
            .types = [this]() -> const TypeProtos& { return types(); }};
  }

  const Lane& lane;

  /// Whether the Shape nodes whose results are fixed become constants, in the tasks of all engines.
  bool fixes_shapes;
  std::vector<int> channel_blocks;

 private:
  const Model& model() {
    if (!fixes_shapes) return compiler_.model_;
    if (!split_) split_ = split_model(compiler_.model_, *compiler_.fixed_types(), lane.splits);
    return *split_;
  }

  const TypeProtos& types() {
    std::optional<TypeProtos>& whole = compiler_.port_types_;
    if (!whole) whole = port_types(compiler_.model_, compiler_.inspector());
    if (lane.splits.empty()) return *whole;

    if (!split_types_) split_types_ = port_types_after_splits(model(), *whole);
    return *split_types_;
  }

  Compiler& compiler_;
  std::optional<Model> split_;
  std::optional<TypeProtos> split_types_;
};

}  // namespace parapipe
