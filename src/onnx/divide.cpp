#include "onnx/divide.h"

#include <set>

#include "onnx/axis_rules.h"

namespace parapipe {
namespace {

class Divider {
 public:
  Divider(const Model& model, const FixedTypes& types)
      : model_(model), graph_(model, types), owner_(graph_.graph().node_size(), kNone) {
    for (int op = 0; op < isize(model.operators); ++op) {
      for (const int node : model.operators[op].nodes) owner_[node] = op;
    }
    for (const std::string& output : model.outputs) {
      if (const int node = graph_.index.producer(output); node != kNone)
        final_.insert(owner_[node]);
    }
  }

  Divisibility of(int op) const {
    const std::vector<int>& nodes = model_.operators[op].nodes;
    Divisibility found;
    found.is_constant = std::ranges::all_of(nodes, [&](int node) { return graph_.constant[node]; });
    if (found.is_constant || final_.contains(op)) return found;
    const TensorType* result = graph_.type(graph_.graph().node(nodes.front()).output(0));
    for (int axis = 0; result != nullptr && axis < isize(result->shape); ++axis) {
      if (auto division = along(op, axis, result->shape))
        found.ways.push_back(std::move(*division));
    }
    return found;
  }

 private:
  std::optional<Division> along(int op, int axis, const Shape& shape) const {
    const std::vector<int>& nodes = model_.operators[op].nodes;
    Division division{.axis = axis, .size = shape[axis]};
    std::map<int, std::optional<Reach>> reads;
    for (const int position : nodes) {
      const onnx::NodeProto& node = graph_.graph().node(position);
      const std::optional<AxisRule> rule = rule_for(graph_, node, axis);
      if (!rule) return std::nullopt;
      if (position == nodes.front()) {
        division.by = rule->by;
        division.step = rule->step;
      } else if (graph_.type(node.output(0))->shape != shape) {
        return std::nullopt;
      }
      for (int i = 0; i < node.input_size(); ++i) {
        const std::string& tensor = node.input(i);
        const int maker = graph_.index.producer(tensor);
        if (maker != kNone && is_dequantize(graph_.graph().node(maker))) return std::nullopt;
        if (!rule->inputs[i]) division.shared_bytes += bytes_of(tensor);
        if (maker == kNone || graph_.constant[maker] || owner_[maker] == op) continue;
        const auto [earlier, is_new] = reads.emplace(owner_[maker], rule->inputs[i]);
        if (!is_new && earlier->second != rule->inputs[i]) return std::nullopt;
      }
    }
    for (const auto& [source, reach] : reads) {
      if (reach) division.reads[source] = *reach;
    }
    return division;
  }

  /// With 1 for each size that is not fixed.
  double bytes_of(const std::string& tensor) const {
    const TensorType* type = graph_.type(tensor);
    if (type == nullptr) return 0;
    Shape shape = type->shape;
    std::ranges::replace(shape, -1, 1);
    return static_cast<double>(byte_size(type->type, shape));
  }

  const Model& model_;
  SizedGraph graph_;
  std::vector<int> owner_;  // by node
  /// The operators that make the model's outputs: no task would be left to join their parts.
  std::set<int> final_;
};

}  // namespace

std::vector<Divisibility> find_divisions(const Model& model, const FixedTypes& types) {
  const Divider divider(model, types);
  std::vector<Divisibility> divides;
  divides.reserve(model.operators.size());
  for (int op = 0; op < isize(model.operators); ++op) divides.push_back(divider.of(op));
  return divides;
}

}  // namespace parapipe
