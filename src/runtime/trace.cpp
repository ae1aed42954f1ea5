#include "runtime/trace.h"

#include "plan/parts.h"
#include "support/json_writer.h"

namespace parapipe {

std::string trace_text(const std::vector<TaskRun>& runs, const Plan& plan,
                       const Workload& workload) {
  std::string text = R"({"displayTimeUnit": "ms", "traceEvents": [)";
  const auto add = [&](const Json& event) {
    text += (text.back() == '[' ? "\n" : ",\n") + event.dump();
  };
  for (int unit = 0; unit < workload.unit_count(); ++unit) {
    add({{"ph", "M"},
         {"name", "thread_name"},
         {"pid", 0},
         {"tid", unit},
         {"args", {{"name", workload.unit_names[unit]}}}});
  }
  double first_ms = kInfinity;
  int64_t first_frame = std::numeric_limits<int64_t>::max();
  for (const TaskRun& run : runs) {
    first_ms = std::min(first_ms, run.start_ms);
    first_frame = std::min(first_frame, run.frame);
  }
  const auto microseconds = [](double ms) { return std::round(ms * 1e6) / 1e3; };
  std::vector<std::vector<std::string>> names;  // by lane
  names.reserve(plan.lanes.size());
  for (const Lane& lane : plan.lanes)
    names.push_back(with_parts(workload, lane.splits).operator_names);
  for (const TaskRun& run : runs) {
    const Task& task = plan.lanes[run.lane].tasks[run.task];
    std::string name = names[run.lane][task.operators.front()];
    if (task.operators.size() > 1) name += fmt::format(" +{}", task.operators.size() - 1);
    add({{"ph", "X"},
         {"name", name},
         {"pid", 0},
         {"tid", workload.units[task.processor].front()},
         {"ts", microseconds(run.start_ms - first_ms)},
         {"dur", microseconds(run.end_ms - run.start_ms)},
         {"args",
          {{"frame", run.frame - first_frame},
           {"processor", workload.processors[task.processor].name},
           {"lane", run.lane},
           {"stage", task.stage},
           {"task", run.task},
           {"cpu", run.cpu}}}});
  }
  return text + "\n]}\n";
}

}  // namespace parapipe
