// What `plan` and `tune` found. src/report renders it, and works nothing out for itself.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "formats/cost_table.h"
#include "formats/plan.h"
#include "planner/front.h"
#include "planner/search.h"
#include "schedule/simulate.h"
#include "tuner/conditions.h"
#include "tuner/gain.h"

namespace parapipe {

/// When the tasks of one lane are predicted to run, starting from an empty lane.
struct LaneTimeline {
  /// The lane's tasks. A part of a split operator is listed as the operator that it belongs to.
  std::vector<Task> tasks;
  std::vector<TaskTime> runs;
};

/// What explains a plan's predicted figures.
struct PlanAnalysis {
  /// The fractions by which the latency and the period are above their lower bounds.
  double latency_gap = 0;
  double period_gap = 0;
  /// One sentence on what holds the plan back.
  std::string bottleneck;
  /// The shell commands that set the plan's clocks, if it lowers any and the table says how.
  std::vector<std::string> clock_commands;
  /// One for each lane. Empty if the graph is too large to draw.
  std::vector<LaneTimeline> timelines;
};

/// The baseline that runs on an accelerator what that can run, and the rest on the CPU.
inline constexpr const char* kUsualFallback = "usual fallback";

/// A plan or a baseline, with what was predicted and measured for it.
struct ScoredPlan {
  std::string name;
  /// A baseline that runs the model without parapipe has no plan.
  std::optional<Plan> plan;
  std::optional<Measurement> measured;
  /// The name of the baseline that this is. Empty for any other plan.
  std::string baseline;

  // analyse() fills in the rest.

  /// Present if there is a plan.
  std::optional<PlanAnalysis> analysis;
  /// The ends of the front that this plan is: any of "latency", "throughput" and "energy".
  std::vector<std::string> ends;

  /// Whether it has several lanes that each run one frame at a time, as the baseline with a replica
  /// on each processor does.
  bool is_replicas() const {
    const auto is_pipelined = [](const Lane& lane) { return lane.frames_in_flight > 1; };
    return plan && plan->lanes.size() > 1 && std::ranges::none_of(plan->lanes, is_pipelined);
  }
  /// The measured figures where there are any, and otherwise the predicted ones.
  Prediction figures() const;
};

struct TuneResult {
  CostTable table;
  /// The Pareto front, by rising latency. Empty if no plan meets the limits.
  std::vector<ScoredPlan> front;
  /// The baselines, and the finalists that measured worse than the front.
  std::vector<ScoredPlan> others;
  /// If the front is empty: the plan that misses the limits by least, and in words what it misses.
  std::optional<ScoredPlan> nearest;
  std::string misses;

  /// The frame rate at which energies are compared. It is 0 if frames are always waiting.
  double rate_fps = 0;

  Bounds bounds;
  std::vector<Solve> solves;
  std::vector<std::string> notes;
  /// Whether the time limit ended the search early, so that another run may give other plans.
  bool was_cut_short = false;

  /// How quiet and steady the machine was. Only `tune` has this.
  std::optional<Conditions> conditions;
  /// Only `tune` has this, and not if it was interrupted early.
  std::optional<Gain> gain;

  /// The model's file, and the flags without which its plans do not run.
  std::string model_file;
  std::vector<std::string> flags;

  /// Normally the throughput end is the plan with the highest frame rate. If that plan's lead is
  /// within the noise, this is the position in the front of the one to prefer.
  int steady_throughput = kNone;

  /// The operators in dependency order, for drawing the graph. analyse() fills it in, unless the
  /// graph is too large to draw.
  std::vector<int> drawing_order;
};

std::vector<Prediction> figures_of(const std::vector<ScoredPlan>& plans);

/// The last step of `plan` and `tune`, once the table and the front are final. It marks the ends of
/// the front, and works out each plan's gaps, bottleneck and timelines.
TuneResult analyse(TuneResult result);

}  // namespace parapipe
