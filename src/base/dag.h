// A directed acyclic graph, and the orders in which its nodes can be visited. It is used for ONNX
// nodes, for operators and for tasks alike.
#pragma once

#include <span>
#include <vector>

#include "base/base.h"

namespace parapipe {

/// A dependency between two nodes, with the size of the tensor that it carries.
struct Edge {
  int from;
  int to;
  double bytes = 0;

  /// Whether the tensor cannot pass in blocks of channels. Processors that compute in those then
  /// convert it at the borders of their tasks.
  bool is_unblocked = false;
};

/// An edge as seen from one of its ends. `node` is the node at the other end.
struct Arc {
  int node;
  bool is_unblocked;
  double bytes;
};

/// An immutable directed graph over the nodes 0 to size() - 1. The constructor does not look for
/// cycles. Code that reads a graph from a file checks it with find_cycle(), and all other code
/// assumes that it has none.
class Dag {
 public:
  Dag() = default;
  Dag(int size, std::vector<Edge> edges);

  int size() const { return size_; }
  /// Returns the edges as they were given. Several of them may join the same two nodes.
  const std::vector<Edge>& edges() const { return edges_; }
  /// These list each neighbour once, in increasing order. If several edges join the two nodes, the
  /// arc describes the largest.
  std::span<const Arc> predecessors(int node) const { return incoming_.of(node); }
  std::span<const Arc> successors(int node) const { return outgoing_.of(node); }

 private:
  /// The arcs of all nodes in one array. Those of a node run from starts[node] to starts[node + 1].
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

/// Returns the nodes in an order that puts each after its predecessors. The order is depth-first,
/// so the nodes of a chain stay next to each other.
std::vector<int> topological_order(const Dag& dag);

/// Returns a topological order that always takes the ready node with the lowest key, and breaks
/// ties by the lowest node number. Nodes on a cycle, or downstream of one, are left out.
std::vector<int> order_by_priority(const Dag& dag, const std::vector<double>& keys);

/// Inverts an order of all nodes: the result gives each node's position in `order`.
std::vector<int> positions_in(const std::vector<int>& order);

/// Returns whether a path of one or more edges leads from one node to another. Every edge of the
/// graph must lead to a higher-numbered node.
bool leads_to(const Dag& dag, int from, int to);

/// Returns the nodes of one cycle, in the direction of its edges, or an empty list if there is
/// none.
std::vector<int> find_cycle(const Dag& dag);

}  // namespace parapipe
