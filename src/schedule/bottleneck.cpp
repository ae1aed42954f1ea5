#include "schedule/bottleneck.h"

#include <utility>
#include <vector>

#include "schedule/cost_model.h"
#include "schedule/simulate.h"

namespace parapipe {
namespace {

/// A unit that works this share of the time is what sets the frame rate.
constexpr double kSaturated = 0.97;

/// The operator that takes longest on a unit, and its time.
std::pair<int, double> heaviest_on(const CostTable& table, const Lane& lane, int unit) {
  std::pair heaviest(kNone, -1.0);
  for (const Task& task : lane.tasks) {
    for (const int op : task.operators) {
      const double ms = operator_ms(table, op, task.processor);
      if (table.unit_sets[task.processor][unit] && ms > heaviest.second) heaviest = {op, ms};
    }
  }
  return heaviest;
}

const Lane& slowest_lane(const CostTable& table, const Plan& plan) {
  if (plan.lanes.size() == 1) return plan.lanes.front();

  std::vector<double> latencies_ms;
  latencies_ms.reserve(plan.lanes.size());
  for (const Lane& lane : plan.lanes) {
    latencies_ms.push_back(score_lane(table, lane, Effort::kQuick).latency_ms);
  }
  return plan.lanes[std::ranges::max_element(latencies_ms) - latencies_ms.begin()];
}

}  // namespace

std::string bottleneck(const CostTable& whole, const Plan& plan) {
  const Lane& lane = slowest_lane(whole, plan);
  const CostTable larger = lane.splits.empty() ? CostTable() : with_parts(whole, lane);
  const CostTable& table = lane.splits.empty() ? whole : larger;

  const std::vector<double> loads_ms = unit_loads_ms(table, lane);
  std::vector<int> units = indices(table.unit_count());
  std::erase_if(units, [used = units_of(lane, table)](int unit) { return !used[unit]; });
  const auto [idlest, busiest] =
      std::ranges::minmax(units, {}, [&](int unit) { return loads_ms[unit]; });
  const auto share = [&](int unit) { return loads_ms[unit] * plan.predicted.fps / 1000; };

  const auto [op, op_ms] = heaviest_on(table, lane, busiest);
  const std::string longest =
      fmt::format("its longest operator is '{}', at {:.3g} ms", table.operator_names[op], op_ms);

  const std::string& name = table.unit_names[busiest];
  if (plan.lanes.size() > 1) {
    return fmt::format("The replica on {} is the slowest and sets the latency; {}.", name, longest);
  }
  if (share(busiest) >= kSaturated) {
    return fmt::format("{} is busy {:.0f}% of the time and sets the frame rate; {}.", name,
                       100 * share(busiest), longest);
  }
  const std::string others =
      idlest == busiest
          ? ""
          : fmt::format(" and {} {:.0f}%", table.unit_names[idlest], 100 * share(idlest));
  return fmt::format("Units wait for each other's results: {} is busy {:.0f}% of the time{}.", name,
                     100 * share(busiest), others);
}

}  // namespace parapipe
