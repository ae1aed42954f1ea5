#include "tuner/result.h"

#include "formats/parts.h"
#include "platform/clock_control.h"
#include "schedule/bottleneck.h"
#include "schedule/clock_scaling.h"

namespace parapipe {
namespace {

/// The most operators in a drawn graph, and the most runs in a timeline. A larger picture would be
/// slow to show and would say little.
constexpr int kMostDrawn = 6000;
constexpr int kMostDrawnFrames = 6;

bool can_be_drawn(const CostTable& table) { return table.operator_count() <= kMostDrawn; }

/// The fraction by which a time is above its lower bound. Rounding errors count as no gap.
double gap_to_bound(double ms, double bound_ms) {
  const bool is_above = bound_ms > 0 && ms > bound_ms * (1 + 1e-9);
  return is_above ? ms / bound_ms - 1 : 0;
}

LaneTimeline timeline_to_draw(const CostTable& table, const Lane& lane) {
  LaneTimeline drawn{.tasks = lane.tasks};
  const std::vector<int> whole_operator = operators_behind(table.operator_count(), lane.splits);
  for (Task& task : drawn.tasks) {
    for (int& op : task.operators) op = whole_operator[op];
  }

  // One frame shows everything about a lane that takes one at a time. A pipeline needs enough
  // frames to be seen filling up.
  const bool is_pipeline = lane.frames_in_flight > 1;
  const int frames = is_pipeline ? std::min(lane.frames_in_flight + 1, kMostDrawnFrames) : 1;
  drawn.runs = lane.splits.empty() ? timeline(table, lane, frames)
                                   : timeline(with_parts(table, lane), lane, frames);
  drawn.runs.resize(std::min(isize(drawn.runs), kMostDrawn));
  return drawn;
}

std::vector<std::string> clock_commands(const CostTable& table, const Clocks& clocks) {
  std::vector<std::string> commands;
  for (const ClockDomain& domain : table.clocks) {
    std::string command = command_to_hold(domain, mhz_of(domain, clocks));
    if (!command.empty()) commands.push_back(std::move(command));
  }
  return commands;
}

void add_analysis(const CostTable& at_highest, const Bounds& bounds, ScoredPlan& scored) {
  if (!scored.plan) return;
  const Plan& plan = *scored.plan;
  const bool is_lowered = lowers_a_clock(plan.clocks, at_highest.clocks);
  const CostTable lowered = is_lowered ? at_clocks(at_highest, plan.clocks) : CostTable();
  const CostTable& table = is_lowered ? lowered : at_highest;

  const double period_ms = 1000 / plan.predicted.fps;
  PlanAnalysis analysis{.latency_gap = gap_to_bound(plan.predicted.latency_ms, bounds.latency_ms),
                        .period_gap = gap_to_bound(period_ms, bounds.period_ms),
                        .bottleneck = bottleneck(table, plan)};
  if (is_lowered) analysis.clock_commands = clock_commands(at_highest, plan.clocks);
  if (can_be_drawn(table)) {
    for (const Lane& lane : plan.lanes) analysis.timelines.push_back(timeline_to_draw(table, lane));
  }
  scored.analysis = std::move(analysis);
}

void mark_ends(TuneResult& result) {
  if (result.front.empty()) return;

  FrontEnds ends = front_ends(figures_of(result.front));
  if (result.steady_throughput != kNone) ends.throughput = result.steady_throughput;

  result.front[ends.latency].ends.emplace_back("latency");
  result.front[ends.throughput].ends.emplace_back("throughput");
  if (ends.energy != kNone) result.front[ends.energy].ends.emplace_back("energy");
}

}  // namespace

Prediction ScoredPlan::figures() const {
  Prediction figures = plan ? plan->predicted : Prediction{};
  if (measured) {
    figures.cpu_ms *= figures.fps / measured->fps;
    figures.latency_ms = measured->latency_ms;
    figures.fps = measured->fps;
  }
  return figures;
}

std::vector<Prediction> figures_of(const std::vector<ScoredPlan>& plans) {
  std::vector<Prediction> figures;
  figures.reserve(plans.size());
  for (const ScoredPlan& scored : plans) figures.push_back(scored.figures());
  return figures;
}

TuneResult analyse(TuneResult result) {
  mark_ends(result);

  for (ScoredPlan& scored : result.front) add_analysis(result.table, result.bounds, scored);
  for (ScoredPlan& scored : result.others) add_analysis(result.table, result.bounds, scored);
  if (result.nearest) add_analysis(result.table, result.bounds, *result.nearest);

  if (can_be_drawn(result.table)) result.drawing_order = topological_order(result.table.dag);
  return result;
}

}  // namespace parapipe
