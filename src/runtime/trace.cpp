#include "runtime/trace.h"

#include "base/json_writer.h"
#include "formats/parts.h"

namespace parapipe {

std::string trace_text(const std::vector<TaskRun>& runs, const Plan& plan, const PlanScope& scope) {
  // Viewers treat thread 0, and the one numbered as its process, apart.
  constexpr int kFirstTrack = 2;
  std::string text = R"({"displayTimeUnit": "ms", "traceEvents": [)";
  const auto add = [&](const Json& event) {
    text += (text.back() == '[' ? "\n" : ",\n") +
            event.dump(-1, ' ', false, Json::error_handler_t::replace);
  };
  add({{"ph", "M"},
       {"name", "process_name"},
       {"pid", 1},
       {"args", {{"name", "parapipe: " + describe(plan, scope)}}}});
  for (int unit = 0; unit < scope.unit_count(); ++unit) {
    add({{"ph", "M"},
         {"name", "thread_name"},
         {"pid", 1},
         {"tid", unit + kFirstTrack},
         {"args", {{"name", scope.unit_names[unit]}}}});
  }
  double first_ms = kInfinity;
  int64_t first_frame = std::numeric_limits<int64_t>::max();
  for (const TaskRun& run : runs) {
    first_ms = std::min(first_ms, run.start_ms);
    first_frame = std::min(first_frame, run.frame);
  }
  // In whole nanoseconds, so that rounding never moves an arrow's end out of a very short slice.
  const auto ns_at = [&](const TaskRun& run, double share) {
    const double start = std::round((run.start_ms - first_ms) * 1e6);
    return start + std::floor(share * (std::round((run.end_ms - first_ms) * 1e6) - start));
  };
  std::vector<std::vector<std::string>> names;  // by lane
  std::vector<Dag> graphs;
  for (const Lane& lane : plan.lanes) {
    PlanScope larger = with_parts(scope, lane.splits);
    graphs.push_back(task_graph(lane.tasks, larger.dag));
    names.push_back(std::move(larger.operator_names));
  }
  std::map<std::pair<int64_t, int>, const TaskRun*> by_task;
  for (const TaskRun& run : runs) by_task[{run.frame, run.task}] = &run;
  const auto units = [&](const TaskRun& run) -> const std::vector<int>& {
    return scope.units[plan.lanes[run.lane].tasks[run.task].processor];
  };
  const auto point = [&](const char* phase, const std::string& name, int unit, double ns) {
    return Json{
        {"ph", phase}, {"name", name}, {"pid", 1}, {"tid", unit + kFirstTrack}, {"ts", ns / 1e3}};
  };
  int64_t arrows = 0;
  for (const TaskRun& run : runs) {
    const Task& task = plan.lanes[run.lane].tasks[run.task];
    std::string name = names[run.lane][task.operators.front()];
    if (task.operators.size() > 1) name += fmt::format(" +{}", task.operators.size() - 1);
    add({{"ph", "X"},
         {"name", name},
         {"pid", 1},
         {"tid", scope.units[task.processor].front() + kFirstTrack},
         {"ts", ns_at(run, 0) / 1e3},
         {"dur", (ns_at(run, 1) - ns_at(run, 0)) / 1e3},
         {"args",
          {{"frame", run.frame - first_frame},
           {"processor", scope.processors[task.processor].name},
           {"lane", run.lane},
           {"stage", task.stage},
           {"task", run.task},
           {"cpu", run.cpu}}}});
    for (const int helper : std::span(units(run)).subspan(1)) {
      add(point("B", name, helper, ns_at(run, 0)));
      add(point("E", name, helper, ns_at(run, 1)));
    }
    // An arrow's ends belong to the slices in which they lie.
    for (const Arc& arc : graphs[run.lane].predecessors(run.task)) {
      const auto source = by_task.find({run.frame, arc.node});
      if (source == by_task.end()) continue;
      const std::string label = fmt::format("frame {}", run.frame - first_frame);
      const TaskRun& from = *source->second;
      Json tail = point("s", label, units(from).front(), ns_at(from, 0.99));
      Json head = point("f", label, units(run).front(), ns_at(run, 0.01));
      tail["cat"] = head["cat"] = "frame";
      tail["id"] = head["id"] = ++arrows;
      head["bp"] = "e";
      add(tail);
      add(head);
    }
  }
  return text + "\n]}\n";
}

}  // namespace parapipe
