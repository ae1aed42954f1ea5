#include "runtime/trace.h"

#include "base/json_writer.h"
#include "formats/parts.h"

namespace parapipe {

// In Chrome's format, "ph" gives the kind of an event: M is metadata, X is a complete slice, B and
// E begin and end a slice, and s and f are the start and the finish of an arrow. Times are in
// microseconds. A team's other units use B and E, so that there is exactly one X for each run.
std::string trace_text(const std::vector<TaskRun>& runs, const Plan& plan, const PlanScope& scope) {
  // Viewers give special treatment to thread 0 and to the thread numbered like its process, 1.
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

  // Returns the time at which `share` of a run has passed. It works in whole nanoseconds, so that
  // rounding never moves the end of an arrow out of a very short slice.
  const auto ns_at = [&](const TaskRun& run, double share) {
    const double start = std::round((run.start_ms - first_ms) * 1e6);
    return start + std::floor(share * (std::round((run.end_ms - first_ms) * 1e6) - start));
  };

  std::vector<std::vector<std::string>> names;  // by lane
  std::vector<Dag> task_graphs;
  for (const Lane& lane : plan.lanes) {
    PlanScope scope_with_parts = with_parts(scope, lane.splits);
    task_graphs.push_back(task_graph(lane.tasks, scope_with_parts.dag));
    names.push_back(std::move(scope_with_parts.operator_names));
  }

  std::map<std::pair<int64_t, int>, const TaskRun*> by_task;
  for (const TaskRun& run : runs) by_task[{run.frame, run.task}] = &run;
  const auto units = [&](const TaskRun& run) -> const std::vector<int>& {
    return scope.units[plan.lanes[run.lane].tasks[run.task].processor];
  };
  const auto event_at = [&](const char* phase, const std::string& name, int unit, double ns) {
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
    for (const int other_unit : std::span(units(run)).subspan(1)) {
      add(event_at("B", name, other_unit, ns_at(run, 0)));
      add(event_at("E", name, other_unit, ns_at(run, 1)));
    }

    // A viewer attaches each end of an arrow to the slice that contains it, so the ends lie just
    // inside the two slices.
    for (const Arc& arc : task_graphs[run.lane].predecessors(run.task)) {
      const auto source = by_task.find({run.frame, arc.node});
      if (source == by_task.end()) continue;
      const std::string label = fmt::format("frame {}", run.frame - first_frame);
      const TaskRun& from = *source->second;
      Json tail = event_at("s", label, units(from).front(), ns_at(from, 0.99));
      Json head = event_at("f", label, units(run).front(), ns_at(run, 0.01));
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
