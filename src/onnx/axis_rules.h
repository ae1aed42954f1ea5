// For each type of node: along which axes its result divides, and what a part of it then reads.
// Plans rely on these rules, so one may be added but never narrowed.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "formats/division.h"
#include "onnx/sized_graph.h"

namespace parapipe {

/// Adds a list of integers to the graph as a constant, and returns its name.
using AddIntegers = std::function<std::string(const std::vector<int64_t>&)>;

struct AxisRule {
  std::string by;
  int64_t step = 1;
  /// By input; nothing for one that each part reads whole.
  std::vector<std::optional<Reach>> inputs;
  /// Mends a copy of the node, whose inputs are already narrowed, to make only this span. May be
  /// empty.
  std::function<void(onnx::NodeProto&, Span, const AddIntegers&)> mend;
};

/// Nothing unless all of the node's outputs divide along `axis`, whose size must be fixed.
std::optional<AxisRule> rule_for(const SizedGraph& graph, const onnx::NodeProto& node, int axis);

}  // namespace parapipe
