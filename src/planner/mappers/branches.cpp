#include "planner/mappers/branches.h"

#include "planner/partition.h"

namespace parapipe {

std::vector<std::vector<int>> branches_of(const CostTable& table) {
  std::vector<std::vector<int>> branches;
  for (const Subgraph& subgraph : partition(table.dag)) {
    for (const Branch& branch : subgraph.branches) {
      std::vector<int> able;  // the processors that can run all of branches.back()
      for (const int op : branch) {
        const auto cannot = [&](int p) { return !table.can_run(op, p); };
        if (std::ranges::all_of(able, cannot)) {
          branches.emplace_back();
          able = indices(table.processor_count());
        }
        std::erase_if(able, cannot);
        branches.back().push_back(op);
      }
    }
  }
  return branches;
}

Schedule map_branches(const CostTable& table,
                      const std::function<Schedule(const CostTable&)>& map) {
  const auto branches = branches_of(table);
  const std::vector<int> processors = indices(table.processor_count());
  return expand(map(project(table, branches, processors)), branches, processors);
}

}  // namespace parapipe
