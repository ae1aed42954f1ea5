#include "planner/mappers/mapper.h"

#include "planner/mappers/branches.h"
#include "planner/mappers/duet.h"
#include "planner/mappers/heuristics.h"
#include "planner/mappers/ilp_mappers.h"
#include "planner/mappers/layer_switched.h"
#include "planner/mappers/list_scheduling.h"
#include "planner/mappers/polish.h"

namespace parapipe {
namespace {

/// Beyond this, `auto` gains more by annealing than by waiting for a proof.
constexpr double kLongestSolvingMs = 4000;

double proven_bound_ms(const CostTable& table, const std::vector<Solve>& solves) {
  if (solves.size() != 1) return 0;
  const Solve& solve = solves.front();
  return solve.is_exact && solve.placed == table.operator_count() ? solve.bound_ms : 0;
}

/// Annealing finds good schedules sooner than the solver, and gives it a tight start.
void improve_by_all_means(const CostTable& table, const Deadline& deadline, Mapping& mapping) {
  const Deadline first_share = deadline.share(0.5);
  polish(table, mapping.schedule, 0, first_share);
  const bool had_settled = !first_share.passed();
  const double polished_ms = cost_ms(table, mapping.schedule);
  improve_by_either_ilp(table, mapping.schedule, deadline.share(0.3).within_ms(kLongestSolvingMs),
                        mapping.solves);
  const double solved_ms = cost_ms(table, mapping.schedule);
  if (proven_bound_ms(table, mapping.solves) < solved_ms &&
      (!had_settled || solved_ms < polished_ms)) {
    polish(table, mapping.schedule, 0, deadline);
  }
}

}  // namespace

Schedule map_quickly(const CostTable& table, Mapper mapper) {
  switch (mapper) {
    case Mapper::kHeft:
      return heft(table);
    case Mapper::kCpop:
      return cpop(table);
    case Mapper::kLayerSwitched:
      return layer_switched(table);
    case Mapper::kDuet:
      return map_branches(table, heft);
    case Mapper::kCoarse:
      return map_branches(table, best_heuristic);
    default:
      return best_heuristic(table);
  }
}

Mapping map_operators(const CostTable& table, Mapper mapper, const Deadline& deadline) {
  Mapping mapping;
  if (table.processor_count() == 1) return {uncut_lane(table.dag, 0).tasks};
  if (mapper == Mapper::kCoarse) {
    mapping.schedule = coarse_ilp(table, deadline, mapping.solves);
  } else if (mapper == Mapper::kDuet) {
    mapping.schedule = duet(table, deadline);
  } else if (mapper == Mapper::kFine || mapper == Mapper::kAuto) {
    mapping.schedule = cheapest(table, {best_heuristic(table), duet(table, deadline.share(0.1))});
    mapper == Mapper::kFine ? improve_by_fine_ilp(table, mapping.schedule, deadline, mapping.solves)
                            : improve_by_all_means(table, deadline, mapping);
  } else {
    mapping.schedule = map_quickly(table, mapper);
  }
  mapping.bound_ms = proven_bound_ms(table, mapping.solves);
  return mapping;
}

}  // namespace parapipe
