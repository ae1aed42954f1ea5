#include "tuner/profile/empty_table.h"

namespace parapipe {

CostTable empty_table(const Model& model, const std::map<std::string, TensorType>& types,
                      std::vector<Processor> processors, const Frame& frame) {
  std::map<std::pair<int, int>, double> bytes;
  for (const TensorEdge& edge : model.edges) {
    const auto found = types.find(edge.tensor);
    bytes[{edge.from, edge.to}] +=
        found == types.end() ? 0 : byte_size(found->second.type, found->second.shape);
  }
  std::vector<Edge> edges;
  edges.reserve(bytes.size());
  for (const auto& [ends, size] : bytes) edges.push_back({ends.first, ends.second, size});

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
