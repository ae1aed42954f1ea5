#include "formats/cost_table.h"

namespace parapipe {

CostTable::CostTable(PlanScope scope)
    : PlanScope(std::move(scope)),
      ms(operator_count(), processor_count(), kInfinity),
      mj(operator_count(), processor_count(), std::nan("")),
      links(processor_count(), processor_count()) {}

bool CostTable::can_run_all(const std::vector<int>& among) const {
  for (int op = 0; op < operator_count(); ++op) {
    if (std::ranges::none_of(among, [&](int p) { return can_run(op, p); })) return false;
  }
  return true;
}

bool CostTable::knows_energy() const {
  for (int op = 0; op < operator_count(); ++op) {
    for (int p = 0; p < processor_count(); ++p) {
      if (can_run(op, p) && std::isnan(mj[op][p])) return false;
    }
  }
  return true;
}

CostTable project(const CostTable& table, const std::vector<std::vector<int>>& groups,
                  const std::vector<int>& processors) {
  std::vector<int> group_of(table.operator_count(), kNone);
  for (int group = 0; group < isize(groups); ++group) {
    for (const int op : groups[group]) group_of[op] = group;
  }

  std::vector<Edge> edges;
  for (const Edge& edge : table.dag.edges()) {
    const int from = group_of[edge.from];
    const int to = group_of[edge.to];
    if (from != kNone && to != kNone && from != to) {
      edges.push_back({from, to, edge.bytes, edge.is_unblocked});
    }
  }

  std::vector<Processor> kept;
  kept.reserve(processors.size());
  for (const int p : processors) kept.push_back(table.processors[p]);

  CostTable smaller(PlanScope({}, Dag(isize(groups), std::move(edges)), std::move(kept)));
  smaller.idle_w = table.idle_w;
  for (int p = 0; p < isize(processors); ++p) {
    for (int q = 0; q < isize(processors); ++q) {
      smaller.links[p][q] = table.links[processors[p]][processors[q]];
    }
    for (int group = 0; group < isize(groups); ++group) {
      smaller.ms[group][p] = smaller.mj[group][p] = 0;
      for (const int op : groups[group]) {
        smaller.ms[group][p] += table.ms[op][processors[p]];
        smaller.mj[group][p] += table.mj[op][processors[p]];
      }
    }
  }
  return smaller;
}

std::vector<std::vector<int>> singly(const std::vector<int>& operators) {
  std::vector<std::vector<int>> groups;
  groups.reserve(operators.size());
  for (const int op : operators) groups.push_back({op});
  return groups;
}

}  // namespace parapipe
