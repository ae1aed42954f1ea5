// Improving a long schedule one segment at a time.
//
// The annealer and the solver handle a few dozen operators well, and a model has hundreds. So they
// are given a window: the operators of one segment, with the tasks before and after it held fixed.
// Those appear only as times: when the segment's inputs and units become free, and how much must
// still follow each of its results and units. A window cannot see what a change outside it would
// gain, so callers sweep over the schedule with segments whose borders vary.
#pragma once

#include <functional>
#include <vector>

#include "planner/context.h"
#include "planner/mappers/schedule.h"

namespace parapipe {

/// A range of positions among a schedule's operators, counted in listed order from `begin` up to
/// but not including `end`.
struct Segment {
  int begin;
  int end;
};

struct Window {
  /// The segment's operators, on all processors. Every edge leads to a higher number.
  CostTable table;
  Surroundings surroundings;
  /// By operator: whether a task after the window reads it.
  std::vector<bool> read_later;
  /// How the segment is scheduled now.
  Schedule current;
};

/// The part of a schedule within a segment, with the tasks at its ends cut short.
Schedule tasks_in(const Schedule& schedule, Segment segment);

/// The schedule with that part replaced by other tasks of the same operators.
Schedule with_tasks(const Schedule& schedule, Segment segment, const Schedule& replacement);

/// The longest path through the window under a schedule of its operators.
double latency_ms(const Window& window, const Schedule& schedule);

/// Gives a new schedule of the window's operators.
using WindowSolver = std::function<Schedule(const Window&)>;

/// Has `solve` schedule the segment anew, and keeps the result if the whole schedule is no worse by
/// cost_ms(). Returns whether it is better.
bool improve_segment(const CostTable& table, Schedule& schedule, Segment segment, double ms_per_mj,
                     const SearchContext& context, const WindowSolver& solve);

/// Each subgraph's segment, which is the same in every valid schedule. One of more than `longest`
/// operators is given as several that overlap by half.
std::vector<Segment> subgraph_segments(const Dag& dag, int longest);

}  // namespace parapipe
