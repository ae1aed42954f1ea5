#include "onnx/divide.h"

#include <set>

#include "onnx/axis_rules.h"

namespace parapipe {
namespace {

/// Combines the rules for single nodes (axis_rules.h) into divisions of whole operators.
class DivisionFinder {
 public:
  DivisionFinder(const Model& model, const FixedTypes& types)
      : model_(model), graph_(model, types), operator_of_node_(graph_.graph().node_size(), kNone) {
    for (int op = 0; op < isize(model.operators); ++op) {
      for (const int node : model.operators[op].nodes) operator_of_node_[node] = op;
    }
    for (const std::string& output : model.outputs) {
      if (const int node = graph_.index.producer(output); node != kNone) {
        output_operators_.insert(operator_of_node_[node]);
      }
    }
  }

  Divisibility divisibility_of(int op) const {
    const std::vector<int>& nodes = model_.operators[op].nodes;
    Divisibility found;
    found.is_constant = std::ranges::all_of(nodes, [&](int node) { return graph_.constant[node]; });
    if (found.is_constant || output_operators_.contains(op)) return found;

    const TensorType* result = graph_.type(graph_.graph().node(nodes.front()).output(0));
    for (int axis = 0; result != nullptr && axis < isize(result->shape); ++axis) {
      if (auto division = division_along(op, axis, result->shape)) {
        found.ways.push_back(std::move(*division));
      }
    }
    return found;
  }

 private:
  /// Returns how the operator divides along `axis` of its result, if it does.
  ///
  /// A part runs all of the operator's nodes on the same span. So every node must have a rule for
  /// the axis, and the later nodes must keep the shape of the first node's result. A Division
  /// records just one Reach for each operator that feeds this one. If two inputs come from the same
  /// operator and are read differently, the axis is therefore given up.
  std::optional<Division> division_along(int op, int axis, const Shape& shape) const {
    const std::vector<int>& nodes = model_.operators[op].nodes;
    Division division{.axis = axis, .size = shape[axis]};
    std::map<int, std::optional<Reach>> reads;  // by the operator that is read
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
        // A part narrows the integers, and has a DequantizeLinear of its own. That would have to
        // narrow the scales too, if there is one for each channel.
        std::string tensor = node.input(i);
        if (const onnx::NodeProto* dequantize = graph_.dequantizer_of(tensor)) {
          const bool is_weight = graph_.is_constant(tensor);
          if (is_weight ? rule->inputs[i].has_value() : !has_one_scale(graph_, *dequantize)) {
            return std::nullopt;
          }
          tensor = dequantize->input(0);
          if (graph_.type(tensor) == nullptr || graph_.dequantizer_of(tensor) != nullptr) {
            return std::nullopt;
          }
        }
        const int producer = graph_.index.producer(tensor);
        if (!rule->inputs[i]) division.shared_bytes += bytes_of(tensor);

        if (producer == kNone || graph_.constant[producer] || operator_of_node_[producer] == op) {
          continue;
        }
        const auto [earlier, is_new] = reads.emplace(operator_of_node_[producer], rule->inputs[i]);
        if (!is_new && earlier->second != rule->inputs[i]) return std::nullopt;
      }
    }

    for (const auto& [source, reach] : reads) {
      if (reach) division.reads[source] = *reach;
    }
    return division;
  }

  /// Returns the size of a tensor, counting 1 for each axis that is not fixed, or 0 if it is
  /// unknown.
  double bytes_of(const std::string& tensor) const {
    const TensorType* type = graph_.type(tensor);
    if (type == nullptr) return 0;
    Shape shape = type->shape;
    std::ranges::replace(shape, -1, 1);
    return static_cast<double>(byte_size(type->type, shape));
  }

  const Model& model_;
  SizedGraph graph_;
  std::vector<int> operator_of_node_;
  /// The operators that produce the model's outputs. They are never split, because no later task
  /// would be there to join their parts.
  std::set<int> output_operators_;
};

}  // namespace

std::vector<Divisibility> find_divisions(const Model& model, const FixedTypes& types) {
  const DivisionFinder finder(model, types);
  std::vector<Divisibility> divides;
  divides.reserve(model.operators.size());
  for (int op = 0; op < isize(model.operators); ++op) divides.push_back(finder.divisibility_of(op));
  return divides;
}

}  // namespace parapipe
