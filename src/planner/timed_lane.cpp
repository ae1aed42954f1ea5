#include "planner/timed_lane.h"

#include <cmath>
#include <utility>

#include "formats/parts.h"
#include "planner/mappers/schedule.h"
#include "schedule/cost_model.h"

namespace parapipe {

TimedLane with_predicted_times(const CostTable& table, Lane lane) {
  const Timing timing = time_one_frame(with_parts(table, lane), lane.tasks);
  TimedLane timed{std::move(lane)};
  for (const Interval& run : timing.tasks) {
    timed.start_ms.push_back(run.start_ms);
    timed.end_ms.push_back(run.end_ms);
  }
  return timed;
}

std::vector<double> synchronisation_points_ms(const CostTable& table, const TimedLane& timed,
                                              const SplitSettings& settings) {
  constexpr double kTiny = 1e-12;
  const int count = table.operator_count();
  const CostTable larger = with_parts(table, timed.lane);
  const std::vector<int> behind = operators_behind(count, timed.lane.splits);
  const std::vector<int> position_of = positions_in(topological_order(table.dag));

  // Only tasks have times, and a point may lie inside a task. So each task's time is shared among
  // its operators in proportion to their costs.
  std::vector<double> ended_ms(count + 1, 0);          // the last end before this position
  std::vector<double> begun_ms(count + 1, kInfinity);  // the first start from this position on
  for (int t = 0; t < isize(timed.lane.tasks); ++t) {
    Task task = timed.lane.tasks[t];
    std::ranges::sort(task.operators, {}, [&](int op) { return position_of[behind[op]]; });
    const double work_ms = task_duration_ms(larger, task) - dispatch_ms(larger, task.processor);
    const double scale = (timed.end_ms[t] - timed.start_ms[t]) / (work_ms + kTiny);

    double at_ms = timed.start_ms[t];
    for (const int op : task.operators) {
      const int position = position_of[behind[op]];
      begun_ms[position] = std::min(begun_ms[position], at_ms);
      at_ms += scale * operator_ms(larger, op, task.processor);
      ended_ms[position + 1] = std::max(ended_ms[position + 1], at_ms);
    }
  }
  for (int i = 1; i <= count; ++i) ended_ms[i] = std::max(ended_ms[i], ended_ms[i - 1]);
  for (int i = count - 1; i >= 0; --i) begun_ms[i] = std::min(begun_ms[i], begun_ms[i + 1]);

  const double allowed_ms = settings.allowed_overlap * ended_ms.back();
  std::vector<double> points_ms = ended_ms;
  for (int i = 0; i <= count; ++i) {
    if (begun_ms[i] < ended_ms[i] - allowed_ms) points_ms[i] = std::nan("");
  }
  return points_ms;
}

LaneBuilder::LaneBuilder(const CostTable& table)
    : table_(table),
      position_(positions_in(topological_order(table.dag))),
      next_part_(table.operator_count()),
      names_(table.operator_names.begin(), table.operator_names.end()) {}

void LaneBuilder::copy(const Lane& lane, int begin, int end) {
  const auto is_inside = [&](int op) { return position_[op] >= begin && position_[op] < end; };

  // For each operator and part of `lane`, its number in our lane, or kNone if it is not copied.
  std::vector<int> renumbered = indices(table_.operator_count());
  for (int& op : renumbered) {
    if (!is_inside(op)) op = kNone;
  }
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
    std::string name = fmt::format("{}#{}", table_.operator_names[split.op], i);
    while (!names_.insert(name).second) name += '#';
    split.parts[i].name = std::move(name);
  }

  const int first = next_part_;
  next_part_ += isize(split.parts);
  lane_.splits.push_back(std::move(split));
  return first;
}

void LaneBuilder::add(Task task) {
  if (!task.operators.empty()) lane_.tasks.push_back(std::move(task));
}

Lane LaneBuilder::finish() {
  const CostTable larger = with_parts(table_, lane_);
  lane_.tasks = join_tasks(larger, std::move(lane_.tasks));
  return std::move(lane_);
}

// A shortest path over the positions. Following a lane from one of its points to a later one costs
// the difference of their times, plus a small price for having changed to it. Wherever a lane has
// no point its time is NaN, and every comparison below is false.
Lane splice(const CostTable& table, const std::vector<TimedLane>& lanes,
            const SplitSettings& settings) {
  struct Route {
    double ms = kInfinity;
    /// The route ends by following this lane from the position `from`.
    int lane = kNone;
    int from = 0;
  };

  std::vector<std::vector<double>> points_ms;
  points_ms.reserve(lanes.size());
  for (const TimedLane& timed : lanes) {
    points_ms.push_back(synchronisation_points_ms(table, timed, settings));
  }
  const double change_ms = settings.worthwhile_change * points_ms.front().back();

  const int count = table.operator_count();
  std::vector<Route> best(count + 1);  // by position
  best[0].ms = 0;
  // By lane: the best route that has changed to it so far. Its time has the lane's own time at the
  // change taken off, so adding the time of any later point gives the time of arriving there.
  std::vector<Route> entered(lanes.size());
  for (int at = 0; at <= count; ++at) {
    for (int lane = 0; lane < isize(lanes); ++lane) {
      const double ms = entered[lane].ms + points_ms[lane][at];
      if (ms < best[at].ms) best[at] = {ms, lane, entered[lane].from};
    }
    for (int lane = 0; lane < isize(lanes); ++lane) {
      const double ms = best[at].ms + change_ms - points_ms[lane][at];
      if (ms < entered[lane].ms) entered[lane] = {ms, lane, at};
    }
  }

  std::vector<int> ends;
  for (int at = count; at > 0; at = best[at].from) ends.insert(ends.begin(), at);
  LaneBuilder builder(table);
  for (const int end : ends) builder.copy(lanes[best[end].lane].lane, best[end].from, end);
  return builder.finish();
}

}  // namespace parapipe
