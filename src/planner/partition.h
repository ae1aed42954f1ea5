// Cuts an operator graph into a sequence of linear and fan-in subgraphs.
//
// A cut vertex is an operator that every other operator either leads to or follows, with no edge
// going past it. Whatever lies between two cut vertices is a branching module. The subgraphs are
// the stem (the cut vertices before the first module), each module, and the tail. A module's
// subgraph also holds the cut vertex that closes it, and any between it and the module before.
#pragma once

#include <vector>

#include "base/dag.h"

namespace parapipe {

/// A longest run of operators in which each feeds only the next, and is fed only by the one
/// before.
using Branch = std::vector<int>;

struct Subgraph {
  /// In dependency order. A linear subgraph has exactly one.
  std::vector<Branch> branches;

  bool is_linear() const { return branches.size() == 1; }
  /// In dependency order.
  std::vector<int> operators() const;
};

/// For each position in a topological order, whether its operator is a cut vertex.
std::vector<bool> find_cut_vertices(const Dag& dag, const std::vector<int>& order);

/// In dependency order; every operator is in exactly one.
std::vector<Subgraph> partition(const Dag& dag);

/// The degree of parallelism: the most operators of the subgraph of which none waits for another.
int parallelism(const Dag& dag, const Subgraph& subgraph);

}  // namespace parapipe
