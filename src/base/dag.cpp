#include "base/dag.h"

#include <queue>
#include <unordered_set>

namespace parapipe {
namespace {

struct DepthFirstWalk {
  /// The nodes in the order in which the walk left them, which is a topological order.
  std::vector<int> finished;
  std::vector<int> cycle;
};

/// Walks depth-first along predecessors, starting from the sinks, and stops at the first cycle.
///
/// A model can be a chain of many thousands of nodes, so the walk keeps its own stack (`path`)
/// instead of recursing. The nodes on that stack are marked as open, and an edge to an open node
/// closes a cycle. After the sinks, every other node is tried as a root too, because a cycle need
/// not lead to any sink.
DepthFirstWalk walk_backwards(const Dag& dag) {
  enum class Mark : char { kNew, kOpen, kFinished };
  std::vector<Mark> marks(dag.size(), Mark::kNew);
  std::vector<int> next_arc(dag.size(), 0);
  std::vector<int> roots = indices(dag.size());
  std::ranges::stable_partition(roots, [&](int node) { return dag.successors(node).empty(); });

  DepthFirstWalk walk;
  std::vector<int> path;
  for (const int root : roots) {
    if (marks[root] == Mark::kNew) path.push_back(root);
    while (!path.empty()) {
      const int node = path.back();
      marks[node] = Mark::kOpen;
      if (next_arc[node] == isize(dag.predecessors(node))) {
        marks[node] = Mark::kFinished;
        walk.finished.push_back(node);
        path.pop_back();
        continue;
      }
      const int earlier = dag.predecessors(node)[next_arc[node]++].node;
      if (marks[earlier] == Mark::kOpen) {
        walk.cycle.assign(path.rbegin(), path.rend() - index_of(path, earlier));
        return walk;
      }
      if (marks[earlier] == Mark::kNew) path.push_back(earlier);
    }
  }
  return walk;
}

/// A stable counting sort by one end, which is a node below `size`.
std::vector<Edge> sorted_by(int Edge::* end, const std::vector<Edge>& edges, int size) {
  std::vector<int> next_place(size + 1, 0);
  for (const Edge& edge : edges) ++next_place[edge.*end + 1];
  std::partial_sum(next_place.begin(), next_place.end(), next_place.begin());

  std::vector<Edge> sorted(edges.size());
  for (const Edge& edge : edges) sorted[next_place[edge.*end]++] = edge;
  return sorted;
}

}  // namespace

Dag::Dag(int size, std::vector<Edge> edges)
    : size_(size),
      edges_(std::move(edges)),
      incoming_(group_by(&Edge::to, &Edge::from)),
      outgoing_(group_by(&Edge::from, &Edge::to)) {}

Dag::Adjacency Dag::group_by(int Edge::* own_end, int Edge::* other_end) const {
  const std::vector<Edge> sorted = sorted_by(own_end, sorted_by(other_end, edges_, size_), size_);

  // Count each node's arcs, merging parallel edges. Summing the counts turns them into offsets.
  Adjacency adjacency{std::vector<int>(size_ + 1, 0), {}};
  adjacency.arcs.reserve(sorted.size());
  for (const Edge& edge : sorted) {
    int& count = adjacency.starts[edge.*own_end + 1];
    if (count == 0 || adjacency.arcs.back().node != edge.*other_end) {
      adjacency.arcs.push_back({edge.*other_end, false, 0});
      ++count;
    }
    Arc& arc = adjacency.arcs.back();
    if (edge.bytes > arc.bytes) arc = {arc.node, edge.is_unblocked, edge.bytes};
  }
  std::partial_sum(adjacency.starts.begin(), adjacency.starts.end(), adjacency.starts.begin());
  return adjacency;
}

std::vector<int> topological_order(const Dag& dag) {
  DepthFirstWalk walk = walk_backwards(dag);
  ensure(walk.cycle.empty(), "the graph has no cycle");
  return std::move(walk.finished);
}

std::vector<int> order_by_priority(const Dag& dag, const std::vector<double>& keys) {
  using Entry = std::pair<double, int>;
  std::priority_queue<Entry, std::vector<Entry>, std::greater<>> ready;
  std::vector<int> unplaced_predecessors(dag.size());
  for (int node = 0; node < dag.size(); ++node) {
    unplaced_predecessors[node] = isize(dag.predecessors(node));
    if (unplaced_predecessors[node] == 0) ready.emplace(keys[node], node);
  }

  std::vector<int> order;
  while (!ready.empty()) {
    order.push_back(ready.top().second);
    ready.pop();
    for (const Arc& arc : dag.successors(order.back())) {
      if (--unplaced_predecessors[arc.node] == 0) ready.emplace(keys[arc.node], arc.node);
    }
  }
  return order;
}

std::vector<int> positions_in(const std::vector<int>& order) {
  std::vector<int> positions(order.size());
  for (int i = 0; i < isize(order); ++i) positions[order[i]] = i;
  return positions;
}

bool leads_to(const Dag& dag, int from, int to) {
  // Search backwards from `to`. No path from `from` can pass through a lower-numbered node.
  std::vector<int> stack = {to};
  std::unordered_set<int> seen;
  while (!stack.empty()) {
    const auto inputs = dag.predecessors(stack.back());
    stack.pop_back();
    if (std::ranges::binary_search(inputs, from, {}, &Arc::node)) return true;
    for (const Arc& arc : inputs) {
      if (arc.node > from && seen.insert(arc.node).second) stack.push_back(arc.node);
    }
  }
  return false;
}

std::vector<int> find_cycle(const Dag& dag) { return walk_backwards(dag).cycle; }

}  // namespace parapipe
