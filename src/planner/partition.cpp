#include "planner/partition.h"

#include <span>
#include <unordered_map>
#include <utility>

#include "planner/width.h"

namespace parapipe {
namespace {

/// `run` is a segment of a depth-first order, in which a chain's operators are neighbours.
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

  // An operator is a cut vertex if no earlier one has an edge that goes past it. A later source
  // counts as such an edge from the start of the graph, and an earlier sink as one to its end.
  std::vector<bool> is_cut_vertex(size);
  int furthest = last_source;
  for (int i = 0; i < size; ++i) {
    is_cut_vertex[i] = furthest <= i;
    const auto readers = dag.successors(order[i]);
    if (readers.empty()) furthest = size;
    for (const Arc& arc : readers) furthest = std::max(furthest, position[arc.node]);
  }
  return is_cut_vertex;
}

std::vector<Subgraph> partition(const Dag& dag) {
  const std::vector<int> order = topological_order(dag);
  const std::vector<bool> is_cut_vertex = find_cut_vertices(dag, order);
  const int stem_end = index_of(is_cut_vertex, false);

  std::vector<Subgraph> subgraphs;
  int begin = 0;
  for (int end = 1; end <= dag.size(); ++end) {
    const bool closes_module = end >= 2 && is_cut_vertex[end - 1] && !is_cut_vertex[end - 2];
    if (end == stem_end || closes_module || end == dag.size()) {
      subgraphs.push_back(split_into_branches(dag, std::span(order).subspan(begin, end - begin)));
      begin = end;
    }
  }
  return subgraphs;
}

int parallelism(const Dag& dag, const Subgraph& subgraph) {
  // The operators of one branch never run together, so the graph of branches has the same width.
  std::unordered_map<int, int> branch_ending_at;
  std::vector<Edge> edges;
  for (int branch = 0; branch < isize(subgraph.branches); ++branch) {
    for (const Arc& arc : dag.predecessors(subgraph.branches[branch].front())) {
      const auto source = branch_ending_at.find(arc.node);
      if (source != branch_ending_at.end()) edges.push_back({source->second, branch});
    }
    branch_ending_at[subgraph.branches[branch].back()] = branch;
  }

  return width(Dag(isize(subgraph.branches), std::move(edges)));
}

}  // namespace parapipe
