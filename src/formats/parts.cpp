#include "formats/parts.h"

#include <set>
#include <tuple>
#include <utility>

namespace parapipe {
namespace {

/// Replaces each edge of the model by the edges between parts that carry the same data, and notes
/// what has to be copied on the way.
class Rewiring {
 public:
  Rewiring(const PlanScope& scope, const std::vector<Split>& splits)
      : split_of_(scope.operator_count(), nullptr), first_part_(scope.operator_count()) {
    int count = scope.operator_count();
    for (const Split& split : splits) {
      split_of_[split.op] = &split;
      first_part_[split.op] = count;
      count += isize(split.parts);
    }
    copies.resize(count);

    for (const Edge& edge : scope.dag.edges()) {
      if (scope.divides[edge.from].is_constant || scope.divides[edge.to].is_constant) continue;

      const Split* split = split_of_[edge.to];
      if (split == nullptr) {
        read_whole(edge, edge.to);
        continue;
      }
      const Division& division = *scope.divides[edge.to].along(split->axis);
      for (int part = 0; part < isize(split->parts); ++part) read_for_part(edge, division, part);
    }
  }

  std::vector<Edge> edges;
  std::vector<std::vector<CopiedTensor>> copies;

 private:
  /// `reader` needs all of the edge's tensor.
  void read_whole(const Edge& edge, int reader) {
    const Split* source = split_of_[edge.from];
    if (source == nullptr) {
      edges.push_back({edge.from, reader, edge.bytes, edge.is_unblocked});
      return;
    }
    const int64_t size = source->parts.back().span.to;
    read_from_parts(edge, reader, {0, size}, size, kNone);
  }

  /// One part of the edge's target reads the tensor, or as much of it as `division` says.
  void read_for_part(const Edge& edge, const Division& division, int part) {
    const int reader = first_part_[edge.to] + part;
    const auto found = division.reads.find(edge.from);
    if (found == division.reads.end()) {
      read_whole(edge, reader);
      return;
    }

    const Reach& reach = found->second;
    const Span needed = reach.of(split_of_[edge.to]->parts[part].span, division.step);
    if (needed.length() == reach.size) {
      read_whole(edge, reader);
      return;
    }

    const Split* source = split_of_[edge.from];
    if (source != nullptr && source->axis == reach.axis) {
      read_from_parts(edge, reader, needed, reach.size, part);
      return;
    }

    // The part takes a slice of the whole tensor, which must first be joined if it was split along
    // another axis.
    const double slice_bytes = edge.bytes * fraction(needed, reach.size);
    if (source == nullptr) {
      edges.push_back({edge.from, reader, slice_bytes, edge.is_unblocked});
    } else {
      read_whole(edge, reader);
    }
    add_copy(reader, {edge.from, reach.axis, needed, slice_bytes});
  }

  /// `reader` needs the positions `needed` of a split result whose axis is `size` long. It takes
  /// what it can from the part numbered `preferred`.
  void read_from_parts(const Edge& edge, int reader, Span needed, int64_t size, int preferred) {
    const Split& source = *split_of_[edge.from];
    const std::vector<Share> shares = shares_of(source, needed, preferred);
    for (const Share& share : shares) {
      const double bytes = edge.bytes * fraction(share.span, size);
      edges.push_back({first_part_[edge.from] + share.part, reader, bytes, edge.is_unblocked});
    }

    const bool is_one_whole_part = source.parts[shares.front().part].span == needed;
    if (is_one_whole_part) return;
    add_copy(reader, {edge.from, source.axis, needed, edge.bytes * fraction(needed, size)});
  }

  void add_copy(int reader, CopiedTensor copy) {
    copy.is_first_read = already_read_.emplace(copy.source, copy.axis, copy.span).second;
    copies[reader].push_back(copy);
  }

  /// By operator: its split or null, and the number of its first part.
  std::vector<const Split*> split_of_;
  std::vector<int> first_part_;
  std::set<std::tuple<int, int, Span>> already_read_;
};

}  // namespace

std::vector<int> operators_behind(int operator_count, const std::vector<Split>& splits) {
  std::vector<int> behind = indices(operator_count);
  for (const Split& split : splits) behind.insert(behind.end(), split.parts.size(), split.op);
  return behind;
}

GraphWithParts graph_with_parts(const PlanScope& scope, const std::vector<Split>& splits) {
  ensure(isize(scope.divides) == scope.operator_count(), "splits come with their divisions");
  Rewiring rewiring(scope, splits);

  std::vector<std::string> names = scope.operator_names;
  for (const Split& split : splits) {
    for (const Part& part : split.parts) names.push_back(part.name);
  }
  Dag dag(isize(rewiring.copies), std::move(rewiring.edges));
  return {PlanScope(std::move(names), std::move(dag), scope.processors),
          std::move(rewiring.copies)};
}

PlanScope with_parts(const PlanScope& scope, const std::vector<Split>& splits) {
  if (splits.empty()) return {scope.operator_names, scope.dag, scope.processors};
  return graph_with_parts(scope, splits).scope;
}

}  // namespace parapipe
