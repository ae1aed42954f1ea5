// The cost model: what a task and a transfer cost, and when a task starts and ends.
//
// The simulator, every mapper and the bounds take their times and energies from here, and none of
// them reads a cost out of the table itself. A new effect is therefore added once, in this file.
//
// - A task lasts its processor's dispatch overhead plus the times of its operators. A device
//   that copies its inputs and outputs adds a time for the tensors that cross the task's border.
// - A task's results all appear when it ends, and it needs all its inputs before it starts.
// - An edge between two tasks delays its reader by a transfer, which occupies no unit. An edge
//   within a task is free.
// - A task holds all of its processor's units while it runs. An accelerator's task also takes some
//   time from its driver core, which only the units' loads and the simulator count.
// - A task runs more slowly while other processors are busy. Only the simulator counts that.
// - Lower clocks give another table (clock_scaling.h), to which all of this applies.
//
// The small functions are inline because the annealer calls them in its innermost loop.
#pragma once

#include <algorithm>
#include <vector>

#include "base/grid.h"
#include "formats/cost_table.h"
#include "formats/plan.h"

namespace parapipe {

// ---- Tasks ----

/// What an operator adds to a task. Infinite if the processor cannot run it.
inline double operator_ms(const CostTable& table, int op, int processor) {
  return table.ms[op][processor];
}

/// The operator's time on the processor that is quickest for it.
inline double least_operator_ms(const CostTable& table, int op) {
  return std::ranges::min(table.ms[op]);
}

/// What every task on the processor costs beyond its operators.
inline double dispatch_ms(const CostTable& table, int processor) {
  return table.processors[processor].task_ms;
}

/// The duration of a task that holds only this operator.
inline double lone_task_ms(const CostTable& table, int op, int processor) {
  return dispatch_ms(table, processor) + operator_ms(table, op, processor);
}

/// What each megabyte that enters or leaves a task adds to it.
inline double border_ms_per_mb(const CostTable& table, int processor) {
  return table.processors[processor].border_ms_per_mb;
}

/// Whether any processor has such a cost, and whether any takes time from a driver core.
bool has_border_costs(const CostTable& table);
bool has_driver_costs(const CostTable& table);

/// The size of an operator's result, as far as its edges tell.
double result_mb(const Dag& dag, int op);

/// What the operators take from other tasks and give to them. Each tensor counts once.
double border_mb(const Dag& dag, const std::vector<int>& operators);

/// The two sums from which a task's costs follow.
struct TaskWork {
  double operators_ms = 0;
  double border_mb = 0;
};

inline double task_duration_ms(const CostTable& table, int processor, TaskWork work) {
  return dispatch_ms(table, processor) + work.operators_ms +
         border_ms_per_mb(table, processor) * work.border_mb;
}
double task_duration_ms(const CostTable& table, const Task& task);

/// The duration of the whole model as one task. Infinite if the processor lacks an operator.
double uncut_duration_ms(const CostTable& table, int processor);

/// What the task takes from the unit `table.drivers[processor]`. It is 0 if there is none.
double driver_ms(const CostTable& table, int processor, TaskWork work);
double driver_ms(const CostTable& table, const Task& task);

/// For each unit, the time that it spends on driving accelerators for one frame of the lane.
std::vector<double> driver_loads_ms(const CostTable& table, const Lane& lane);

/// For each unit, the time that it works on one frame of the lane, driving included.
std::vector<double> unit_loads_ms(const CostTable& table, const Lane& lane);

// ---- CPU time ----

/// A worker that has ended a task spins for this long at most, while its lane has a frame.
inline constexpr double kLongestSpinMs = 0.5;

/// The time that one frame takes from all cores together, if the lane's tasks take `task_ms` and
/// the frame `latency_ms`. A team's task counts on each of its cores, and so do driving and
/// spinning.
double cpu_ms(const CostTable& table, const Lane& lane, const std::vector<double>& task_ms,
              double latency_ms);

/// How many cores that time is spread over.
int cores_used(const CostTable& table, const Lane& lane);

// ---- Contention ----

inline double sensitivity(const CostTable& table, int processor) {
  return table.processors[processor].contention.sensitivity;
}

inline double pressure(const CostTable& table, int processor) {
  return table.processors[processor].contention.pressure.value_or(isize(table.units[processor]));
}

/// Whether any processor is slowed by others.
bool has_contention(const CostTable& table);

/// How many times as long work takes, under the summed pressure of the other busy processors.
inline double contention_factor(double sensitivity, double pressure_of_others) {
  return 1 + sensitivity * pressure_of_others;
}

/// Returns the table with the operators' times that hold while every other unit is busy, and with
/// no contention left to add. It is for mappers whose aim is to keep all units at work.
CostTable with_all_units_busy(CostTable table);

// ---- Transfers ----

/// The link that a tensor takes from a task on the processor `from` to another task on `to`.
inline Link link_between_tasks(const CostTable& table, int from, int to) {
  if (from == to) return {.ms_per_mb = table.processors[from].round_trip_ms_per_mb};
  return table.links[from][to];
}

inline double transfer_ms(const Link& link, double megabytes) {
  return link.fixed_ms + link.ms_per_mb * megabytes;
}

/// The same for a tensor that cannot pass in blocks of channels, which each side has to convert.
inline Link unblocked_link_between_tasks(const CostTable& table, int from, int to) {
  Link link = link_between_tasks(table, from, to);
  link.ms_per_mb +=
      table.processors[from].conversion_ms_per_mb + table.processors[to].conversion_ms_per_mb;
  return link;
}

/// The delay of an edge between two different tasks, which may be on the same processor.
inline double transfer_ms(const CostTable& table, int from, int to, const Arc& arc) {
  const Link link = arc.is_unblocked ? unblocked_link_between_tasks(table, from, to)
                                     : link_between_tasks(table, from, to);
  return transfer_ms(link, arc.bytes / kBytesPerMb);
}

/// The delay of an edge whose ends share a task if they share a processor. No schedule has less.
inline double least_transfer_ms(const CostTable& table, int from, int to, const Arc& arc) {
  return from == to ? 0 : transfer_ms(table, from, to, arc);
}

/// For the mappers that place operators before there are tasks: the transfer, with the border costs
/// of both sides as if they were a delay too.
inline double crossing_ms(const CostTable& table, int from, int to, const Arc& arc) {
  const double borders_ms_per_mb = border_ms_per_mb(table, from) + border_ms_per_mb(table, to);
  return transfer_ms(table, from, to, arc) + borders_ms_per_mb * (arc.bytes / kBytesPerMb);
}

/// The mean of the links between different processors, with their border costs, for ranking
/// operators before any is placed.
Link mean_link(const CostTable& table);

/// Whether two tasks on the processor can cost more than one task that holds the operators of both.
/// If not, a mapper loses nothing by giving each operator a task of its own.
inline bool joining_saves_time(const CostTable& table, int processor) {
  return dispatch_ms(table, processor) > 0 || border_ms_per_mb(table, processor) > 0 ||
         unblocked_link_between_tasks(table, processor, processor).ms_per_mb > 0;
}

/// Whether that is so on any processor.
bool joining_saves_time(const CostTable& table);

// ---- Energy, above idle. NaN where the table does not give it. ----

inline double operator_mj(const CostTable& table, int op, int processor) {
  return table.mj[op][processor];
}

/// Of one frame through these tasks, transfers included.
double active_mj(const CostTable& table, const std::vector<Task>& tasks);

/// Adds the energy of a frame when `fps` of them come in a second, or as many as the plan manages.
/// It changes nothing if `fps` is 0 or no energy is known.
void add_energy_at_rate(double fps, Prediction& figures);

// ---- Splits ----

/// To join or slice a tensor of this size for a reader on the processor.
inline double copy_ms(const CostTable& table, int processor, double bytes) {
  return bytes / kBytesPerMb * table.processors[processor].copy_ms_per_mb;
}

/// The time of the part that makes the positions `span` of the operator's result, without copies.
/// Every part reads all of the shared bytes, and does its fraction of the remaining work.
double part_ms(const CostTable& table, int op, const Division& division, Span span, int processor);

/// The table over the lane's larger graph (formats/parts.h), in which the lane is an ordinary one.
/// Every other function here knows nothing of splits, and needs this table for a lane with some.
///
/// It charges the joins and slices that the compiler makes for this lane. A task makes each copy
/// that it reads, once, unless it depends on an earlier task that has made the same copy with the
/// same engine. The time is added to the first operator of the task that reads the copy. A table
/// without `copies_per_task` charges each copy only once, whatever the tasks.
CostTable with_parts(const CostTable& table, const Lane& lane);

// ---- When tasks run ----

struct Interval {
  double start_ms = 0;
  double end_ms = 0;

  auto operator<=>(const Interval&) const = default;
};

/// When each unit becomes free, while tasks are placed one after another in their listed order.
class UnitTimes {
 public:
  explicit UnitTimes(const CostTable& table) : table_(table), free_ms_(table.unit_count(), 0) {}

  /// Starts again, with each unit busy until the time given.
  void reset(const std::vector<double>& free_ms) { std::ranges::copy(free_ms, free_ms_.begin()); }

  double free_ms(int unit) const { return free_ms_[unit]; }

  /// When a task would run if it came next, given when the last of its inputs arrives.
  Interval next_task(int processor, double arrival_ms, double duration_ms) const {
    double start_ms = arrival_ms;
    for (const int unit : table_.units[processor]) start_ms = std::max(start_ms, free_ms_[unit]);
    return {start_ms, start_ms + duration_ms};
  }

  void occupy(int processor, double until_ms) {
    for (const int unit : table_.units[processor]) free_ms_[unit] = until_ms;
  }

 private:
  const CostTable& table_;
  std::vector<double> free_ms_;
};

/// When a task runs once it takes in more operators, which last `added_ms`. If their inputs from
/// other tasks arrive after its start, the whole task is put off until then.
inline Interval extended_task(Interval task, double arrival_ms, double added_ms) {
  const double postponed_ms = std::max(0.0, arrival_ms - task.start_ms);
  return {task.start_ms + postponed_ms, task.end_ms + postponed_ms + added_ms};
}

/// The rest of a frame, as seen from some tasks in the middle of it.
struct Surroundings {
  /// By operator and processor: when the inputs from earlier tasks would arrive there.
  Grid<double> release_ms;
  /// By operator and processor: the longest path from its end through the later tasks that read it.
  Grid<double> tail_ms;
  /// By unit: when the earlier tasks leave it free.
  std::vector<double> unit_release_ms;
  /// By unit: the longest path from the start of the first later task that needs it.
  std::vector<double> unit_tail_ms;
};

struct Timing {
  /// By task.
  std::vector<Interval> tasks;
  double latency_ms = 0;
};

/// One frame alone through the tasks of one stage, where tasks that share a unit run in listed
/// order. This is the simulator's result for such a lane without contention, in one pass. With
/// `surroundings`, the latency is that of the longest path through these tasks and what follows.
Timing time_one_frame(const CostTable& table, const std::vector<Task>& tasks,
                      const Surroundings* surroundings = nullptr);

/// For each of those tasks, the longest path from its start to the end of the frame, through the
/// tasks that read its results and those that wait for its units.
std::vector<double> remaining_path_ms(const CostTable& table, const std::vector<Task>& tasks);

}  // namespace parapipe
