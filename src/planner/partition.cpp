#include "planner/partition.h"

#include <unordered_map>

namespace parapipe {
namespace {

/// `run` is a stretch of a depth-first order, in which a chain's operators are neighbours.
Subgraph split_into_branches(const Dag& dag, std::span<const int> run) {
  Subgraph subgraph;
  for (int i = 0; i < isize(run); ++i) {
    const auto inputs = dag.predecessors(run[i]);
    const bool continues = i > 0 && inputs.size() == 1 && inputs[0].node == run[i - 1] &&
                           dag.successors(run[i - 1]).size() == 1;
    if (!continues) subgraph.branches.emplace_back();
    subgraph.branches.back().push_back(run[i]);
  }
  return subgraph;
}

/// The fewest chains that cover a graph, where a chain may skip nodes. By Dilworth's theorem that
/// is its width. Found by matching each node with a descendant that follows it in its chain.
int fewest_chains(const Dag& dag) {
  const int size = dag.size();
  std::vector<int> next(size, kNone);
  std::vector<int> previous(size, kNone);
  std::vector<int> reached_from(size, kNone);
  int chains = size;
  std::vector<int> marked;
  for (int start = size - 1; start >= 0; --start) {
    // Each entry is a node that wants a new follower, and a descendant of it to look below.
    std::vector<std::pair<int, int>> queue = {{start, start}};
    int free_node = kNone;
    for (int head = 0; head < isize(queue) && free_node == kNone; ++head) {
      const auto [seeker, below] = queue[head];
      for (const Arc& arc : dag.successors(below)) {
        if (reached_from[arc.node] != kNone) continue;
        reached_from[arc.node] = seeker;
        marked.push_back(arc.node);
        if (previous[arc.node] == kNone) {
          free_node = arc.node;
          break;
        }
        queue.emplace_back(seeker, arc.node);
        queue.emplace_back(previous[arc.node], previous[arc.node]);
      }
    }
    if (free_node == kNone) continue;  // what it marked stays a dead end until a match changes
    for (int node = free_node; node != kNone;) {
      previous[node] = reached_from[node];
      std::swap(node, next[previous[node]]);
    }
    --chains;
    for (const int node : marked) reached_from[node] = kNone;
    marked.clear();
  }
  return chains;
}

}  // namespace

std::vector<int> Subgraph::operators() const {
  std::vector<int> all;
  for (const Branch& branch : branches) all.insert(all.end(), branch.begin(), branch.end());
  return all;
}

std::vector<bool> find_cut_vertices(const Dag& dag, const std::vector<int>& order) {
  const int size = dag.size();
  std::vector<int> position(size);
  int last_source = 0;
  for (int i = 0; i < size; ++i) {
    position[order[i]] = i;
    if (dag.predecessors(order[i]).empty()) last_source = i;
  }
  std::vector<bool> waists(size);
  int reach = last_source;  // the furthest position that anything earlier has an edge to
  for (int i = 0; i < size; ++i) {
    waists[i] = reach <= i;
    if (dag.successors(order[i]).empty()) reach = size;
    for (const Arc& arc : dag.successors(order[i])) reach = std::max(reach, position[arc.node]);
  }
  return waists;
}

std::vector<Subgraph> partition(const Dag& dag) {
  const std::vector<int> order = topological_order(dag);
  const std::vector<bool> waists = find_cut_vertices(dag, order);
  const int stem_end = index_of(waists, false);
  std::vector<Subgraph> subgraphs;
  int begin = 0;
  for (int end = 1; end <= dag.size(); ++end) {
    const bool closes_module = end >= 2 && waists[end - 1] && !waists[end - 2];
    if (end == stem_end || closes_module || end == dag.size()) {
      subgraphs.push_back(split_into_branches(dag, std::span(order).subspan(begin, end - begin)));
      begin = end;
    }
  }
  return subgraphs;
}

int parallelism(const Dag& dag, const Subgraph& subgraph) {
  std::unordered_map<int, int> branch_ending_at;
  std::vector<Edge> edges;
  for (int branch = 0; branch < isize(subgraph.branches); ++branch) {
    for (const Arc& arc : dag.predecessors(subgraph.branches[branch].front())) {
      const auto source = branch_ending_at.find(arc.node);
      if (source != branch_ending_at.end()) edges.push_back({source->second, branch});
    }
    branch_ending_at[subgraph.branches[branch].back()] = branch;
  }
  return fewest_chains(Dag(isize(subgraph.branches), std::move(edges)));
}

}  // namespace parapipe
