#include "map/mapper.h"

#include "map/list_scheduling.h"
#include "map/polish.h"

namespace parapipe {
namespace {

/// List schedulers hand a team every operator that it would finish first, so they are also tried
/// without the teams.
Schedule best_heuristic(const CostTable& table) {
  std::vector<Schedule> schedules;
  std::vector<int> singles;
  for (int p = 0; p < table.processor_count(); ++p) {
    if (table.can_run_all({p})) schedules.push_back(uncut_lane(table.dag, p).tasks);
    if (table.units[p].size() == 1) singles.push_back(p);
  }
  if (table.processor_count() > 1) {
    schedules.push_back(heft(table));
    schedules.push_back(cpop(table));
  }
  if (singles.size() > 1 && isize(singles) < table.processor_count() &&
      table.can_run_all(singles)) {
    const auto groups = singly(indices(table.operator_count()));
    schedules.push_back(expand(heft(project(table, groups, singles)), groups, singles));
  }
  return cheapest(table, std::move(schedules));
}

}  // namespace

Schedule map_quickly(const CostTable& table, Mapper mapper) {
  switch (mapper) {
    case Mapper::kHeft:
      return heft(table);
    case Mapper::kCpop:
      return cpop(table);
    default:
      return best_heuristic(table);
  }
}

Schedule map_operators(const CostTable& table, const MapOptions& options) {
  Schedule schedule = map_quickly(table, options.mapper);
  if (options.mapper == Mapper::kAuto && table.processor_count() > 1) {
    polish(table, schedule, options.ms_per_mj, options.deadline);
  }
  return schedule;
}

}  // namespace parapipe
