#include "plan/validate.h"

#include <map>

#include "support/text.h"

namespace parapipe {
namespace {

std::optional<PlanFault> find_lane_fault(const Lane& lane, int index, const Workload& workload) {
  const auto fault = [&](int task, std::string problem) {
    return PlanFault{index, task, std::move(problem)};
  };
  const auto& names = workload.operator_names;
  if (lane.frames_in_flight < 1 || lane.frames_in_flight > kMostFramesInFlight) {
    return fault(kNone, fmt::format("frames_in_flight must be 1 to {}", kMostFramesInFlight));
  }
  std::vector<int> task_of(names.size(), kNone);
  for (int t = 0; t < isize(lane.tasks); ++t) {
    const Task& task = lane.tasks[t];
    const int stage_before = t == 0 ? -1 : lane.tasks[t - 1].stage;
    if (task.stage < std::max(stage_before, 0) || task.stage > stage_before + 1) {
      return fault(t, "tasks are not listed stage after stage");
    }
    if (task.processor < 0 || task.processor >= workload.processor_count()) {
      return fault(t, "the task has no processor");
    }
    if (task.operators.empty()) return fault(t, "the task has no operators");
    for (const int op : task.operators) {
      if (op < 0 || op >= isize(names)) return fault(t, "the task has an unknown operator");
      if (task_of[op] != kNone) {
        return fault(t, fmt::format("operator '{}' is in the lane twice", names[op]));
      }
      task_of[op] = t;
    }
  }
  std::vector<std::string> missing;
  for (int op = 0; op < isize(names); ++op) {
    if (task_of[op] == kNone) missing.push_back(names[op]);
  }
  if (!missing.empty()) {
    return fault(kNone, "a lane must run every operator; this one lacks " + quoted_list(missing));
  }
  for (const Edge& edge : workload.dag.edges()) {
    if (task_of[edge.from] > task_of[edge.to]) {
      return fault(task_of[edge.to], fmt::format("operator '{}' needs '{}', which is listed later",
                                                 names[edge.to], names[edge.from]));
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<PlanFault> find_fault(const Plan& plan, const Workload& workload) {
  if (plan.lanes.empty()) return PlanFault{kNone, kNone, "the plan has no lanes"};
  std::map<std::string, int> lane_of_unit;
  for (int l = 0; l < isize(plan.lanes); ++l) {
    const Lane& lane = plan.lanes[l];
    if (auto fault = find_lane_fault(lane, l, workload)) return fault;
    for (int t = 0; t < isize(lane.tasks); ++t) {
      for (const std::string& unit : workload.processors[lane.tasks[t].processor].units) {
        const int owner = lane_of_unit.emplace(unit, l).first->second;
        if (owner == l) continue;
        return PlanFault{
            l, t, fmt::format("lanes share no unit, but lanes[{}] also uses '{}'", owner, unit)};
      }
    }
  }
  return std::nullopt;
}

std::optional<PlanFault> find_fault(const Plan& plan, const CostTable& table) {
  if (auto fault = find_fault(plan, static_cast<const Workload&>(table))) return fault;
  for (int l = 0; l < isize(plan.lanes); ++l) {
    for (int t = 0; t < isize(plan.lanes[l].tasks); ++t) {
      const Task& task = plan.lanes[l].tasks[t];
      for (const int op : task.operators) {
        if (table.can_run(op, task.processor)) continue;
        return PlanFault{
            l, t,
            fmt::format("processor '{}' cannot run operator '{}'",
                        table.processors[task.processor].name, table.operator_names[op])};
      }
    }
  }
  return std::nullopt;
}

}  // namespace parapipe
