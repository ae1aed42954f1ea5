#include "formats/parts.h"

#include <set>
#include <tuple>

namespace parapipe {
namespace {

/// The edges between operators and parts, and the bytes that each of them copies.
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
    copied_bytes.resize(count);
    for (const Edge& edge : scope.dag.edges()) {
      if (scope.divides[edge.from].is_constant || scope.divides[edge.to].is_constant) continue;
      const Split* split = split_of_[edge.to];
      if (split == nullptr) read_whole(edge, edge.to, kNone);
      for (int part = 0; split != nullptr && part < isize(split->parts); ++part) {
        read_for_part(edge, *scope.divides[edge.to].along(split->axis), part);
      }
    }
  }

  std::vector<Edge> edges;
  std::vector<double> copied_bytes;

 private:
  void read_whole(const Edge& edge, int reader, int own) {
    const Split* source = split_of_[edge.from];
    if (source == nullptr) return edges.push_back({edge.from, reader, edge.bytes});
    const int64_t size = source->parts.back().span.to;
    read_parts(edge, reader, {0, size}, size, own);
  }

  void read_for_part(const Edge& edge, const Division& division, int part) {
    const int reader = first_part_[edge.to] + part;
    const auto found = division.reads.find(edge.from);
    if (found == division.reads.end()) return read_whole(edge, reader, kNone);
    const Reach& reach = found->second;
    const Span needed = reach.of(split_of_[edge.to]->parts[part].span, division.step);
    const Split* source = split_of_[edge.from];
    if (needed.length() == reach.size) return read_whole(edge, reader, kNone);
    if (source != nullptr && source->axis == reach.axis) {
      return read_parts(edge, reader, needed, reach.size, part);
    }
    const double bytes = edge.bytes * fraction(needed, reach.size);
    source == nullptr ? edges.push_back({edge.from, reader, bytes})
                      : read_whole(edge, reader, kNone);
    copy_once(edge, reach.axis, needed, reader, bytes);
  }

  void read_parts(const Edge& edge, int reader, Span needed, int64_t size, int own) {
    const Split& source = *split_of_[edge.from];
    const std::vector<Share> shares = shares_of(source, needed, own);
    for (const Share& share : shares) {
      edges.push_back(
          {first_part_[edge.from] + share.part, reader, edge.bytes * fraction(share.span, size)});
    }
    if (source.parts[shares.front().part].span == needed) return;
    copy_once(edge, source.axis, needed, reader, edge.bytes * fraction(needed, size));
  }

  void copy_once(const Edge& edge, int axis, Span span, int reader, double bytes) {
    if (copies_.emplace(edge.from, axis, span).second) copied_bytes[reader] += bytes;
  }

  std::vector<const Split*> split_of_;
  std::vector<int> first_part_;
  std::set<std::tuple<int, int, Span>> copies_;
};

PlanScope rewired(const PlanScope& scope, const std::vector<Split>& splits, Rewiring& rewiring) {
  PlanScope larger = scope;
  larger.divides.clear();
  for (const Split& split : splits) {
    for (const Part& part : split.parts) larger.operator_names.push_back(part.name);
  }
  larger.dag = Dag(isize(rewiring.copied_bytes), std::move(rewiring.edges));
  return larger;
}

}  // namespace

std::vector<int> operators_behind(int operator_count, const std::vector<Split>& splits) {
  std::vector<int> behind = indices(operator_count);
  for (const Split& split : splits) behind.insert(behind.end(), split.parts.size(), split.op);
  return behind;
}

PlanScope with_parts(const PlanScope& scope, const std::vector<Split>& splits) {
  if (splits.empty()) return scope;
  Rewiring rewiring(scope, splits);
  return rewired(scope, splits, rewiring);
}

CostTable with_parts(const CostTable& table, const std::vector<Split>& splits) {
  if (splits.empty()) return table;
  Rewiring rewiring(table, splits);
  CostTable larger(rewired(table, splits, rewiring));
  larger.idle_w = table.idle_w;
  larger.links = table.links;
  for (int p = 0; p < table.processor_count(); ++p) {
    const auto set = [&](int index, int op, double ms) {
      if (!table.can_run(op, p)) return;
      ms += rewiring.copied_bytes[index] / kBytesPerMb * table.processors[p].copy_ms_per_mb;
      larger.ms[index][p] = ms;
      larger.mj[index][p] = table.mj[op][p] * (table.ms[op][p] > 0 ? ms / table.ms[op][p] : 1);
    };
    int index = 0;
    for (; index < table.operator_count(); ++index) set(index, index, table.ms[index][p]);
    for (const Split& split : splits) {
      const Division& division = *table.divides[split.op].along(split.axis);
      for (const Part& part : split.parts) {
        set(index++, split.op, part_ms(table, split.op, division, part.span, p));
      }
    }
  }
  return larger;
}

double part_ms(const CostTable& table, int op, const Division& division, Span span, int processor) {
  const double whole_ms = table.ms[op][processor];
  // A copy reads and writes, and a part only reads.
  const double shared_ms = std::min(whole_ms, division.shared_bytes / kBytesPerMb *
                                                  table.processors[processor].copy_ms_per_mb / 2);
  return shared_ms + (whole_ms - shared_ms) * fraction(span, division.size);
}

}  // namespace parapipe
