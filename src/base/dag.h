#pragma once

#include <span>
#include <vector>

#include "base/base.h"

namespace parapipe {

struct Edge {
  int from;
  int to;
  double bytes = 0;
};

/// An edge seen from one end: the node at the other end.
struct Arc {
  int node;
  double bytes;
};

/// An immutable directed graph over the nodes 0 to size() - 1. Readers of files check it with
/// find_cycle; everything else assumes that it has none.
class Dag {
 public:
  Dag() = default;
  Dag(int size, std::vector<Edge> edges);

  int size() const { return size_; }
  /// As given, parallel edges included.
  const std::vector<Edge>& edges() const { return edges_; }
  /// Each neighbour once, in rising order, with the largest of the edges that join the two.
  std::span<const Arc> predecessors(int node) const { return incoming_.of(node); }
  std::span<const Arc> successors(int node) const { return outgoing_.of(node); }

 private:
  struct Adjacency {
    std::vector<int> starts;
    std::vector<Arc> arcs;

    std::span<const Arc> of(int node) const {
      return {arcs.data() + starts[node], arcs.data() + starts[node + 1]};
    }
  };
  Adjacency group_by(int Edge::* own_end, int Edge::* other_end) const;

  int size_ = 0;
  std::vector<Edge> edges_;
  Adjacency incoming_;
  Adjacency outgoing_;
};

/// Every node after its predecessors, depth first, so that a chain's nodes stand together.
std::vector<int> topological_order(const Dag& dag);

/// Every node after its predecessors; of those that are ready, the lowest key, then the lowest
/// number. Nodes on or after a cycle are left out.
std::vector<int> order_by_priority(const Dag& dag, const std::vector<double>& keys);

/// For each node, where it stands in an order of all nodes.
std::vector<int> positions_in(const std::vector<int>& order);

/// Whether a path leads from one node to another, in a graph whose edges all lead to higher
/// numbers.
bool leads_to(const Dag& dag, int from, int to);

/// The nodes of one cycle in the direction of its edges, or nothing.
std::vector<int> find_cycle(const Dag& dag);

}  // namespace parapipe
