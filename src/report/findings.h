// What `plan` and `tune` found, for the writers of files, tables and pages.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "formats/cost_table.h"
#include "formats/plan.h"
#include "planner/front.h"
#include "planner/mappers/bounds.h"
#include "planner/mappers/ilp.h"

namespace parapipe {

/// A plan or a baseline.
struct Entry {
  std::string name;
  /// Nothing for a baseline that is no plan.
  std::optional<Plan> plan;
  std::optional<Measurement> measured;
  /// Which baseline it is, if any.
  std::string baseline;

  /// Whether it is the baseline with a replica on each processor.
  bool is_replicas() const { return plan && plan->lanes.size() > 1 && !baseline.empty(); }
  /// Measured where that is known, and otherwise predicted.
  Prediction figures() const;
};

struct Findings {
  CostTable table;
  /// By rising latency. Empty if no plan meets the limits.
  std::vector<Entry> front;
  /// Baselines, and finalists that measured worse.
  std::vector<Entry> others;
  /// If the front is empty: the plan that misses the limits by least, and how.
  std::optional<Entry> nearest;
  std::string misses;
  Bounds bounds;
  std::vector<Solve> solves;
  std::vector<std::string> notes;
  /// The model's file, and the flags without which its plans do not run.
  std::string model_file;
  std::vector<std::string> flags;

  /// If the front has it, the throughput end in place of the one that measured best.
  int steady_throughput = kNone;

  FrontEnds ends() const;
  /// "latency", "throughput" and "energy", as far as this plan of the front is those ends.
  std::vector<std::string> ends_at(int position) const;
};

std::vector<Prediction> figures_of(const std::vector<Entry>& entries);

/// By what fractions a plan's predicted latency and period are above their lower bounds.
struct Gaps {
  double latency;
  double period;
};
Gaps gaps_of(const Prediction& predicted, const Bounds& bounds);

/// "plans/plan-03.json", relative to the output folder.
std::string plan_file_name(int position);

/// Throws RunError, naming the nearest plan and what it misses, if the front is empty.
void require_a_plan(const Findings& findings);

/// The shell command that runs a plan of these findings, but for its frames.
std::string run_command_for(const Findings& findings, const std::string& plan_file);

/// "measured", or what the predictions rest on.
std::string basis(const Findings& findings);
std::string predicted_from(const Origin& origin);

}  // namespace parapipe
