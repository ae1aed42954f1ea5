#include "formats/plan.h"

#include <fmt/ranges.h>

#include <set>

#include "base/text.h"

namespace parapipe {
namespace {

constexpr int kMostStagesNamed = 4;
constexpr int kMostLanesNamed = 4;

std::string joined_names(const std::set<int>& processors, const PlanScope& scope) {
  std::vector<std::string> names;
  names.reserve(processors.size());
  for (const int p : processors) names.push_back(scope.processors[p].name);
  return fmt::format("{}", fmt::join(names, "+"));
}

/// Lists the processors of each stage, as in "gpu > big+little". A lane with many stages gets a
/// single list of all its processors.
std::string outline(const Lane& lane, const PlanScope& scope) {
  const bool by_stage = lane.stage_count() <= kMostStagesNamed;
  std::vector<std::set<int>> processors(by_stage ? lane.stage_count() : 1);
  for (const Task& task : lane.tasks) processors[by_stage ? task.stage : 0].insert(task.processor);
  std::vector<std::string> stages;
  stages.reserve(processors.size());
  for (const auto& stage : processors) stages.push_back(joined_names(stage, scope));
  return fmt::format("{}", fmt::join(stages, " > "));
}

}  // namespace

int first_task_of_lane(const Plan& plan, int lane) {
  int tasks = 0;
  for (int earlier = 0; earlier < lane; ++earlier) tasks += isize(plan.lanes[earlier].tasks);
  return tasks;
}

int frames_in_flight(const Plan& plan) {
  int frames = 0;
  for (const Lane& lane : plan.lanes) frames += lane.frames_in_flight;
  return frames;
}

Lane uncut_lane(const Dag& dag, int processor) {
  return {1, {Task{processor, topological_order(dag), 0}}};
}

std::vector<int> task_of_each_operator(const std::vector<Task>& tasks, int operator_count) {
  std::vector<int> task_of(operator_count, kNone);
  for (int task = 0; task < isize(tasks); ++task) {
    for (const int op : tasks[task].operators) task_of[op] = task;
  }
  return task_of;
}

Dag task_graph(const std::vector<Task>& tasks, const Dag& operators) {
  const std::vector<int> task_of = task_of_each_operator(tasks, operators.size());
  std::vector<Edge> edges;
  for (const Edge& edge : operators.edges()) {
    if (task_of[edge.from] != task_of[edge.to]) {
      edges.push_back({task_of[edge.from], task_of[edge.to], edge.bytes, edge.is_unblocked});
    }
  }
  return {isize(tasks), std::move(edges)};
}

UnitSet units_of(const Lane& lane, const PlanScope& scope) {
  UnitSet units;
  for (const Task& task : lane.tasks) units |= scope.unit_sets[task.processor];
  return units;
}

std::vector<int> processors_of(const std::vector<Task>& tasks) {
  std::vector<int> processors;
  for (const Task& task : tasks) intern(processors, task.processor);
  return processors;
}

std::string describe(const Plan& plan, const PlanScope& scope) {
  if (plan.lanes.size() > 1) {
    std::vector<std::string> lanes;
    for (int i = 0; i < std::min(isize(plan.lanes), kMostLanesNamed); ++i) {
      lanes.push_back(outline(plan.lanes[i], scope));
    }
    if (isize(plan.lanes) > kMostLanesNamed) lanes.emplace_back("...");
    return fmt::format("{} replicas: {}", plan.lanes.size(), fmt::join(lanes, " | "));
  }

  const Lane& lane = plan.lanes.front();
  std::string text = outline(lane, scope);
  if (lane.tasks.size() == 1) return "uncut on " + text;
  text += ", " + counted(isize(lane.tasks), "task");
  if (!lane.splits.empty()) text += fmt::format(", {} split", lane.splits.size());
  if (lane.stage_count() > kMostStagesNamed) text += ", " + counted(lane.stage_count(), "stage");
  if (lane.frames_in_flight > 1) text += fmt::format(", {} in flight", lane.frames_in_flight);
  return text;
}

}  // namespace parapipe
