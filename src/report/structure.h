// What `inspect` prints: the operators of a model or a cost table, and how its graph divides.
#pragma once

#include <vector>

#include "formats/cost_table.h"
#include "onnx/model.h"
#include "planner/partition.h"
#include "report/rendering.h"

namespace parapipe {

struct InspectedSubgraph {
  Subgraph subgraph;
  /// The most operators of the subgraph that can run side by side.
  int parallelism = 1;
};

/// The text is a summary, unless it is `verbose`. The document always has everything.
Rendering render_structure(const CostTable& table, const std::vector<InspectedSubgraph>& subgraphs,
                           bool verbose);

/// `scope` has the model's operators and graph and, where that is known, how each can be split.
Rendering render_structure(const Model& model, const PlanScope& scope,
                           const std::vector<InspectedSubgraph>& subgraphs, bool verbose);

}  // namespace parapipe
