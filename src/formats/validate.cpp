#include "formats/validate.h"

#include <fmt/ranges.h>

#include <set>

#include "base/text.h"
#include "formats/parts.h"

namespace parapipe {
namespace {

/// Returns what is wrong with a split, or an empty string if it is valid.
std::string split_problem(const Split& split, const PlanScope& scope) {
  if (split.op < 0 || split.op >= scope.operator_count()) return "a part cannot be split again";
  const std::string& name = scope.operator_names[split.op];
  if (scope.divides.empty() || scope.divides[split.op].ways.empty()) {
    return fmt::format("operator '{}' does not divide", name);
  }
  const Division* division = scope.divides[split.op].along(split.axis);
  if (division == nullptr) {
    std::vector<int> axes;
    for (const Division& way : scope.divides[split.op].ways) axes.push_back(way.axis);
    return fmt::format("operator '{}' does not divide along axis {}, only along {}", name,
                       split.axis, fmt::join(axes, ", "));
  }

  // The parts seen so far cover the positions below `covered` without a gap.
  int64_t covered = 0;
  for (const auto& [part, span] : split.parts) {
    if (span.from < 0 || span.length() <= 0 || span.to > division->size) {
      return fmt::format("part '{}' must hold some of the positions from 0 to {}", part,
                         division->size);
    }
    if (span.from % division->step != 0 ||
        (span.to % division->step != 0 && span.to != division->size)) {
      return fmt::format("part '{}' must begin and end at multiples of {}", part, division->step);
    }
    if (span.from <= covered) covered = std::max(covered, span.to);
  }
  if (split.parts.empty() || covered < division->size || split.parts.back().span.to < covered) {
    return fmt::format("the parts must go from 0 to {} in order, with no gap", division->size);
  }
  return "";
}

/// Checks the lane with this index. The splits come first, because the tasks are checked against a
/// scope that includes their parts.
std::optional<PlanFault> find_lane_fault(const Lane& lane, int index, const PlanScope& unsplit) {
  std::set<int> replaced;
  for (int s = 0; s < isize(lane.splits); ++s) {
    std::string problem = split_problem(lane.splits[s], unsplit);
    if (!replaced.insert(lane.splits[s].op).second) problem = "the operator is split twice";
    if (!problem.empty()) return PlanFault{index, kNone, std::move(problem), s};
  }

  const PlanScope larger = lane.splits.empty() ? PlanScope() : with_parts(unsplit, lane.splits);
  const PlanScope& scope = lane.splits.empty() ? unsplit : larger;
  const auto fault = [&](int task, std::string problem) {
    return PlanFault{index, task, std::move(problem)};
  };
  const auto& names = scope.operator_names;
  if (lane.frames_in_flight < 1 || lane.frames_in_flight > kMostFramesInFlight) {
    return fault(kNone, fmt::format("frames_in_flight must be 1 to {}", kMostFramesInFlight));
  }

  // Each task must be well formed, and no operator may be in two tasks.
  std::vector<int> task_of(names.size(), kNone);
  for (int t = 0; t < isize(lane.tasks); ++t) {
    const Task& task = lane.tasks[t];
    const int stage_before = t == 0 ? -1 : lane.tasks[t - 1].stage;
    if (task.stage < std::max(stage_before, 0) || task.stage > stage_before + 1) {
      return fault(t, "tasks are not listed stage after stage");
    }
    if (task.processor < 0 || task.processor >= scope.processor_count()) {
      return fault(t, "the task has no processor");
    }
    if (task.operators.empty()) return fault(t, "the task has no operators");
    for (const int op : task.operators) {
      if (op < 0 || op >= isize(names)) return fault(t, "the task has an unknown operator");
      if (replaced.contains(op)) {
        return fault(
            t, fmt::format("operator '{}' is split, so its parts stand in its place", names[op]));
      }
      if (task_of[op] != kNone) {
        return fault(t, fmt::format("operator '{}' is in the lane twice", names[op]));
      }
      task_of[op] = t;
    }
  }

  // Every operator and every part must be in some task.
  std::vector<std::string> missing;
  for (int op = 0; op < isize(names); ++op) {
    if (task_of[op] == kNone && !replaced.contains(op)) missing.push_back(names[op]);
  }
  if (!missing.empty()) {
    return fault(kNone, "a lane must run every operator; this one lacks " + quoted_list(missing));
  }

  // No task may be listed before one whose result it reads.
  for (const Edge& edge : scope.dag.edges()) {
    if (task_of[edge.from] > task_of[edge.to]) {
      return fault(task_of[edge.to], fmt::format("operator '{}' needs '{}', which is listed later",
                                                 names[edge.to], names[edge.from]));
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<PlanFault> find_fault(const Plan& plan, const PlanScope& scope) {
  if (plan.lanes.empty()) return PlanFault{kNone, kNone, "the plan has no lanes"};
  std::vector<int> lane_of_unit(scope.unit_count(), kNone);
  for (int l = 0; l < isize(plan.lanes); ++l) {
    const Lane& lane = plan.lanes[l];
    if (auto fault = find_lane_fault(lane, l, scope)) return fault;
    for (int t = 0; t < isize(lane.tasks); ++t) {
      for (const int unit : scope.units[lane.tasks[t].processor]) {
        int& owner = lane_of_unit[unit];
        if (owner == kNone) owner = l;
        if (owner == l) continue;
        return PlanFault{l, t,
                         fmt::format("lanes share no unit, but lanes[{}] also uses '{}'", owner,
                                     scope.unit_names[unit])};
      }
    }
  }
  return std::nullopt;
}

std::optional<PlanFault> find_fault(const Plan& plan, const CostTable& table) {
  if (auto fault = find_fault(plan, static_cast<const PlanScope&>(table))) return fault;
  for (int l = 0; l < isize(plan.lanes); ++l) {
    const std::vector<int> original_operator =
        operators_behind(table.operator_count(), plan.lanes[l].splits);
    for (int t = 0; t < isize(plan.lanes[l].tasks); ++t) {
      const Task& task = plan.lanes[l].tasks[t];
      for (const int op : task.operators) {
        if (table.can_run(original_operator[op], task.processor)) continue;
        return PlanFault{l, t,
                         fmt::format("processor '{}' cannot run operator '{}'",
                                     table.processors[task.processor].name,
                                     table.operator_names[original_operator[op]])};
      }
    }
  }
  return std::nullopt;
}

}  // namespace parapipe
