// How a lane's splits change the graph.
//
// A lane with splits is treated as an ordinary lane over a larger graph, in which each part is an
// operator. The parts are numbered after the model's operators, split by split. An operator that is
// split keeps its number, but has no edges and is in no task.
#pragma once

#include <vector>

#include "formats/plan_scope.h"

namespace parapipe {

/// For each operator and each part, the operator that it is, or is a part of.
std::vector<int> operators_behind(int operator_count, const std::vector<Split>& splits);

/// A tensor that must be copied before it can be read: a join of several parts, or a slice.
struct CopiedTensor {
  /// The tensor is the positions `span`, along `axis`, of the result of the operator `source`.
  int source = 0;
  int axis = 0;
  Span span;
  double bytes = 0;
  /// Whether this is the first read of that tensor, in the order of the graph's edges.
  bool is_first_read = false;
};

struct GraphWithParts {
  PlanScope scope;
  /// By operator or part: the copies that it reads. Several readers may need the same one.
  std::vector<std::vector<CopiedTensor>> copies;
};

/// The splits must be valid for the scope, and there must be at least one.
GraphWithParts graph_with_parts(const PlanScope& scope, const std::vector<Split>& splits);

/// Only the larger scope, which has the same graph if there are no splits. Nothing in it divides.
/// schedule/cost_model.h has an overload that also gives the costs.
PlanScope with_parts(const PlanScope& scope, const std::vector<Split>& splits);

}  // namespace parapipe
