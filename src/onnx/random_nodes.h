// The nodes that draw random numbers, and their seeds.
#pragma once

#include <onnx/onnx_pb.h>

#include <string>
#include <unordered_set>

namespace parapipe {

/// Tells which of a model's nodes draw random numbers, themselves or in the bodies and the local
/// functions that they run.
class RandomNodes {
 public:
  explicit RandomNodes(const onnx::ModelProto& model);

  bool includes(const onnx::NodeProto& node) const;

 private:
  std::unordered_set<std::string> random_functions_;
};

bool draws_random_numbers(const onnx::ModelProto& model);

/// Gives each random node a seed of its own, so that its noise is independent of that of all other
/// nodes and of other copies of the model. An engine would not see to that: ONNX Runtime seeds a
/// node by its position in its session, which replicas and tasks have in common.
///
/// A seed that the model states is kept in the first lane. Every other lane derives its own from
/// it, and so draws the same numbers at each start.
void seed_random_nodes(onnx::ModelProto& model, int lane);

}  // namespace parapipe
