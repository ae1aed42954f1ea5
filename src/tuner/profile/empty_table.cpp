#include "tuner/profile/empty_table.h"

#include "compiler/shared_blocks.h"

namespace parapipe {

CostTable empty_table(const Model& model, const std::map<std::string, TensorType>& types,
                      std::vector<Processor> processors, const Frame& frame, int channel_block) {
  std::map<std::pair<int, int>, Edge> by_ends;
  for (const TensorEdge& tensor : model.edges) {
    Edge& edge =
        by_ends.try_emplace({tensor.from, tensor.to}, tensor.from, tensor.to).first->second;
    const auto found = types.find(tensor.tensor);
    if (found == types.end()) continue;
    edge.bytes += byte_size(found->second.type, found->second.shape);
    edge.is_unblocked |= channel_block > 0 && !fills_whole_blocks(found->second, channel_block);
  }
  std::vector<Edge> edges;
  edges.reserve(by_ends.size());
  for (const auto& [ends, edge] : by_ends) edges.push_back(edge);

  CostTable table(PlanScope(model.operator_names(), Dag(model.dag.size(), std::move(edges)),
                            std::move(processors)));
  table.origin.model_name = Path(model.name).filename().string();
  table.origin.model_fingerprint = model.fingerprint;
  for (const Port& port : model.inputs) {
    const Shape& shape = frame.at(port.name).shape();
    table.origin.profiled_shapes[port.name] = shape;
    if (port.fixed_by_plan) table.origin.fixed_shapes[port.name] = shape;
  }
  return table;
}

}  // namespace parapipe
