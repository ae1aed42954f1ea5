#include "planner/timed_lane.h"

#include <utility>

#include "formats/parts.h"
#include "planner/mappers/schedule.h"
#include "schedule/simulate.h"

namespace parapipe {
namespace {

/// Work may overlap by this fraction of the latency at a moment that still counts as quiet.
constexpr double kOverlap = 0.002;
/// A change of lane must gain this fraction, or it would follow the noise.
constexpr double kChange = 0.0015;

}  // namespace

TimedLane with_predicted_times(const CostTable& table, Lane lane) {
  Timing timing(with_parts(table, lane.splits), lane.tasks);
  return {std::move(lane), std::move(timing.start_ms), std::move(timing.end_ms)};
}

std::vector<double> quiet_moments(const CostTable& table, const TimedLane& timed) {
  constexpr double kTiny = 1e-12;
  const int count = table.operator_count();
  const CostTable larger = with_parts(table, timed.lane.splits);
  const std::vector<int> behind = operators_behind(count, timed.lane.splits);
  const std::vector<int> position = positions_in(topological_order(table.dag));
  std::vector<double> ended_ms(count + 1, 0);          // of all before this position
  std::vector<double> begun_ms(count + 1, kInfinity);  // of any from this position on
  for (int t = 0; t < isize(timed.lane.tasks); ++t) {
    Task task = timed.lane.tasks[t];
    std::ranges::sort(task.operators, {}, [&](int op) { return position[behind[op]]; });
    const double work_ms =
        task_duration_ms(larger, task) - table.processors[task.processor].task_ms;
    const double scale = (timed.end_ms[t] - timed.start_ms[t]) / (work_ms + kTiny);
    double at_ms = timed.start_ms[t];
    for (const int op : task.operators) {
      const int place = position[behind[op]];
      begun_ms[place] = std::min(begun_ms[place], at_ms);
      at_ms += scale * larger.ms[op][task.processor];
      ended_ms[place + 1] = std::max(ended_ms[place + 1], at_ms);
    }
  }
  for (int i = 1; i <= count; ++i) {
    ended_ms[i] = std::max(ended_ms[i], ended_ms[i - 1]);
    begun_ms[count - i] = std::min(begun_ms[count - i], begun_ms[count - i + 1]);
  }
  const double allowed_ms = kOverlap * ended_ms.back();
  for (int i = 0; i <= count; ++i) {
    if (begun_ms[i] < ended_ms[i] - allowed_ms) ended_ms[i] = std::nan("");
  }
  return ended_ms;
}

LaneBuilder::LaneBuilder(const CostTable& table)
    : table_(table),
      position_(positions_in(topological_order(table.dag))),
      next_part_(table.operator_count()),
      names_(table.operator_names.begin(), table.operator_names.end()) {}

void LaneBuilder::copy(const Lane& lane, int begin, int end) {
  const auto is_inside = [&](int op) { return position_[op] >= begin && position_[op] < end; };
  std::vector<int> renumbered = indices(table_.operator_count());
  for (int& op : renumbered) op = is_inside(op) ? op : kNone;
  for (const Split& split : lane.splits) {
    const int first = is_inside(split.op) ? add(split) : kNone;
    for (int part = 0; part < isize(split.parts); ++part) {
      renumbered.push_back(first == kNone ? kNone : first + part);
    }
  }
  for (Task task : lane.tasks) {
    for (int& op : task.operators) op = renumbered[op];
    std::erase(task.operators, kNone);
    task.stage = 0;
    add(std::move(task));
  }
}

int LaneBuilder::add(Split split) {
  for (int i = 0; i < isize(split.parts); ++i) {
    std::string& name = split.parts[i].name =
        fmt::format("{}#{}", table_.operator_names[split.op], i);
    while (!names_.insert(name).second) name += '#';
  }
  const int first = std::exchange(next_part_, next_part_ + isize(split.parts));
  lane_.splits.push_back(std::move(split));
  return first;
}

void LaneBuilder::add(Task task) {
  if (!task.operators.empty()) lane_.tasks.push_back(std::move(task));
}

Lane LaneBuilder::finish() {
  lane_.tasks = join_tasks(with_parts(table_, lane_.splits), std::move(lane_.tasks));
  return std::move(lane_);
}

Lane splice(const CostTable& table, const std::vector<TimedLane>& lanes) {
  struct Step {
    double ms = kInfinity;
    int lane = kNone;
    int from = 0;
  };
  std::vector<std::vector<double>> moments_ms;
  moments_ms.reserve(lanes.size());
  for (const TimedLane& timed : lanes) moments_ms.push_back(quiet_moments(table, timed));
  const double change_ms = kChange * moments_ms.front().back();
  const int count = table.operator_count();
  std::vector<Step> best(count + 1);
  best[0].ms = 0;
  std::vector<Step> joined(lanes.size());  // by lane: its best way in, less its own time there
  for (int at = 0; at <= count; ++at) {
    for (int l = 0; l < isize(lanes); ++l) {
      const double ms = joined[l].ms + moments_ms[l][at];
      if (ms < best[at].ms) best[at] = {ms, l, joined[l].from};
    }
    for (int l = 0; l < isize(lanes); ++l) {
      const double ms = best[at].ms + change_ms - moments_ms[l][at];
      if (ms < joined[l].ms) joined[l] = {ms, l, at};
    }
  }
  std::vector<int> ends;
  for (int at = count; at > 0; at = best[at].from) ends.insert(ends.begin(), at);
  LaneBuilder builder(table);
  for (const int end : ends) builder.copy(lanes[best[end].lane].lane, best[end].from, end);
  return builder.finish();
}

}  // namespace parapipe
