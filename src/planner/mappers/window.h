// Improving a long schedule a stretch at a time. The tasks before and after the stretch stay as
// they are, and appear to its solver only as times: when its inputs and units become free, and how
// much must still follow each of its outputs and units.
#pragma once

#include <functional>
#include <vector>

#include "planner/mappers/schedule.h"

namespace parapipe {

struct Window {
  /// The stretch's operators, numbered in a valid order, on all processors.
  CostTable table;
  /// By operator and processor: when its inputs from before the window arrive.
  Grid<double> release_ms;
  /// By operator and processor: the longest path through its readers after the window.
  Grid<double> tail_ms;
  /// By operator: whether it has such readers.
  std::vector<bool> read_later;
  std::vector<double> unit_release_ms;
  std::vector<double> unit_tail_ms;
  /// How the stretch is scheduled now.
  Schedule current;
};

/// Positions among a schedule's operators, taken in listed order.
struct Stretch {
  int begin;
  int end;
};

/// The part of a schedule within a stretch, with the tasks at its ends cut short.
Schedule tasks_in(const Schedule& schedule, Stretch stretch);

/// The schedule with that part replaced by other tasks of the same operators.
Schedule with_tasks(const Schedule& schedule, Stretch stretch, const Schedule& replacement);

/// The longest path through the window under a schedule of its operators.
double latency_ms(const Window& window, const Schedule& schedule);

/// Has `solve` schedule the stretch anew, and keeps the result if the whole is no worse by
/// cost_ms(). Returns whether it is better.
bool improve_stretch(const CostTable& table, Schedule& schedule, Stretch stretch, double ms_per_mj,
                     const std::function<Schedule(const Window&)>& solve);

/// Each subgraph's stretch, which is the same in every valid schedule. One of more than `longest`
/// operators is given as several that overlap by half.
std::vector<Stretch> subgraph_stretches(const Dag& dag, int longest);

}  // namespace parapipe
