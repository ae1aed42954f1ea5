#include "tuner/slack.h"

#include <cmath>

#include "planner/fallback.h"
#include "planner/run_balance.h"
#include "planner/search.h"
#include "tuner/planning.h"

namespace parapipe {
namespace {

bool is_pipelined(const Lane& lane) { return lane.frames_in_flight > 1; }

/// A lane may reach its rate with few frames only if every task takes just its predicted time.
Plan with_frames_to_spare(Plan plan) {
  constexpr double kMoreFrames = 1.6;
  for (Lane& lane : plan.lanes) {
    if (!is_pipelined(lane)) continue;
    const int frames = static_cast<int>(std::lround(kMoreFrames * lane.frames_in_flight));
    lane.frames_in_flight = std::min(frames, kMostFramesInFlight);
  }
  return plan;
}

}  // namespace

CostTable with_cautious_helpers(CostTable table) {
  constexpr double kCaution = 1.25;
  const auto slow_down = [&](int p) {
    for (int op = 0; op < table.operator_count(); ++op) table.ms[op][p] *= kCaution;
  };

  std::vector<int> singles = indices(table.processor_count());
  if (has_working_accelerator(table)) {
    for (const int p : singles) {
      if (!is_accelerator(table.processors[p])) slow_down(p);
    }
    return table;
  }

  std::erase_if(singles, [&](int p) { return table.units[p].size() > 1; });
  if (singles.empty()) return table;
  const int fastest =
      std::ranges::min(singles, {}, [&](int p) { return uncut_duration_ms(table, p); });
  for (const int p : singles) {
    if (!table.overlap(p, fastest)) slow_down(p);
  }
  return table;
}

std::optional<ScoredPlan> pipeline_with_slack(const CostTable& table, const Plan& tight,
                                              SearchOptions search) {
  if (!has_dear_tasks(table) || std::ranges::none_of(tight.lanes, is_pipelined))
    return std::nullopt;

  // Only the frame rate matters here, so the steps that serve latency and energy get little or no
  // time.
  constexpr double kShareOfFirstSearch = 0.4;
  constexpr double kShareForLatency = 0.05;
  SearchSwitches& use = search.settings.use;
  use.ilp = use.splits = use.energy = false;
  search.settings.shares.least_latency = kShareForLatency;
  search.time_limit_s *= kShareOfFirstSearch;
  search.progress("searching again for a pipeline that gives the cores less work");
  search.progress = {};

  // The front may end with dozens of frames in flight for a last per cent, and a trial of such a
  // plan would use up the time of all the others.
  constexpr double kMostInTightLatencies = 1.5;
  search.limits.max_latency_ms =
      std::min(search.limits.max_latency_ms, kMostInTightLatencies * tight.predicted.latency_ms);

  const std::vector<Plan> front = parapipe::search(with_cautious_helpers(table), search).front;
  if (front.empty()) return std::nullopt;
  return scored_plan(with_frames_to_spare(front.back()), table);
}

}  // namespace parapipe
