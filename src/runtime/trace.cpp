// In Chrome's format, "ph" gives the kind of an event: M is metadata, X is a complete slice, B and
// E begin and end a slice, and s and f are the start and the finish of an arrow. Times are in
// microseconds. A team's other units use B and E, so that there is exactly one X for each run.
#include "runtime/trace.h"

#include "base/json_writer.h"
#include "formats/parts.h"

namespace parapipe {
namespace {

/// Viewers give special treatment to thread 0 and to the thread numbered like its process, 1.
constexpr int kFirstTrack = 2;

class TraceWriter {
 public:
  explicit TraceWriter(const std::vector<TracedStream>& streams) {
    const TracedStream& first = streams.front();
    const std::string title = first.name.empty() ? describe(first.plan, first.scope) : "deployment";
    add({{"ph", "M"},
         {"name", "process_name"},
         {"pid", 1},
         {"args", {{"name", "parapipe: " + title}}}});

    for (const TracedStream& stream : streams) {
      for (const std::string& name : stream.scope.unit_names) intern(unit_names_, name);
      for (const TaskRun& run : stream.runs) first_ms_ = std::min(first_ms_, run.start_ms);
    }
    for (const std::string& name : unit_names_) {
      add({{"ph", "M"},
           {"name", "thread_name"},
           {"pid", 1},
           {"tid", track_of(name)},
           {"args", {{"name", name}}}});
    }
  }

  void add_stream(const TracedStream& stream) {
    const PlanScope& scope = stream.scope;
    const std::string prefix = stream.name.empty() ? "" : stream.name + ": ";
    const auto tracks = [&](const TaskRun& run) {
      std::vector<int> all;
      for (const int unit : scope.units[stream.plan.lanes[run.lane].tasks[run.task].processor]) {
        all.push_back(track_of(scope.unit_names[unit]));
      }
      return all;
    };

    std::vector<std::vector<std::string>> names;  // by lane
    std::vector<Dag> task_graphs;
    for (const Lane& lane : stream.plan.lanes) {
      PlanScope scope_with_parts = with_parts(scope, lane.splits);
      task_graphs.push_back(task_graph(lane.tasks, scope_with_parts.dag));
      names.push_back(std::move(scope_with_parts.operator_names));
    }

    std::map<std::pair<int64_t, int>, const TaskRun*> by_task;
    for (const TaskRun& run : stream.runs) by_task[{run.frame, run.task}] = &run;

    for (const TaskRun& run : stream.runs) {
      const int64_t frame = run.frame - by_task.begin()->first.first;
      const Task& task = stream.plan.lanes[run.lane].tasks[run.task];
      std::string name = prefix + names[run.lane][task.operators.front()];
      if (task.operators.size() > 1) name += fmt::format(" +{}", task.operators.size() - 1);

      Json details = {{"frame", frame},   {"processor", scope.processors[task.processor].name},
                      {"lane", run.lane}, {"stage", task.stage},
                      {"task", run.task}, {"cpu", run.cpu}};
      if (!stream.name.empty()) details["stream"] = stream.name;
      add_slices(run, name, tracks(run), std::move(details));

      for (const Arc& arc : task_graphs[run.lane].predecessors(run.task)) {
        const auto source = by_task.find({run.frame, arc.node});
        if (source == by_task.end()) continue;
        const TaskRun& from = *source->second;
        add_arrow(fmt::format("{}frame {}", prefix, frame), from, tracks(from).front(), run,
                  tracks(run).front());
      }
    }
  }

  std::string text() const { return text_ + "\n]}\n"; }

 private:
  void add(const Json& event) {
    text_ += (text_.back() == '[' ? "\n" : ",\n") +
             event.dump(-1, ' ', false, Json::error_handler_t::replace);
  }

  int track_of(const std::string& unit) const { return kFirstTrack + index_of(unit_names_, unit); }

  /// Returns the time at which `share` of a run has passed. It works in whole nanoseconds, so that
  /// rounding never moves the end of an arrow out of a very short slice.
  double ns_at(const TaskRun& run, double share) const {
    const double start = std::round((run.start_ms - first_ms_) * 1e6);
    return start + std::floor(share * (std::round((run.end_ms - first_ms_) * 1e6) - start));
  }

  static Json event_at(const char* phase, const std::string& name, int track, double ns) {
    return {{"ph", phase}, {"name", name}, {"pid", 1}, {"tid", track}, {"ts", ns / 1e3}};
  }

  void add_slices(const TaskRun& run, const std::string& name, const std::vector<int>& tracks,
                  Json details) {
    Json slice = event_at("X", name, tracks.front(), ns_at(run, 0));
    slice["dur"] = (ns_at(run, 1) - ns_at(run, 0)) / 1e3;
    slice["args"] = std::move(details);
    add(slice);
    for (const int track : std::span(tracks).subspan(1)) {
      add(event_at("B", name, track, ns_at(run, 0)));
      add(event_at("E", name, track, ns_at(run, 1)));
    }
  }

  /// A viewer attaches each end of an arrow to the slice that contains it, so the ends lie just
  /// inside the two slices.
  void add_arrow(const std::string& label, const TaskRun& from, int from_track, const TaskRun& to,
                 int to_track) {
    Json tail = event_at("s", label, from_track, ns_at(from, 0.99));
    Json head = event_at("f", label, to_track, ns_at(to, 0.01));
    tail["cat"] = head["cat"] = "frame";
    tail["id"] = head["id"] = ++arrows_;
    head["bp"] = "e";
    add(tail);
    add(head);
  }

  std::string text_ = R"({"displayTimeUnit": "ms", "traceEvents": [)";
  std::vector<std::string> unit_names_;
  double first_ms_ = kInfinity;
  int64_t arrows_ = 0;
};

}  // namespace

std::string trace_text(const std::vector<TracedStream>& streams) {
  TraceWriter writer(streams);
  for (const TracedStream& stream : streams) writer.add_stream(stream);
  return writer.text();
}

}  // namespace parapipe
