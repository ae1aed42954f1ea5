// The planner's entry point for a workload: cost tables in, a plan for each stream out.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "planner/options.h"
#include "schedule/forecast.h"

namespace parapipe {

/// One of a workload's models, which several streams may share.
struct ModelCosts {
  CostTable table;
  /// Good plans for the model by itself, as search() finds them.
  std::vector<Plan> front;
};

struct JointProblem {
  Workload streams;
  std::vector<ModelCosts> models;
  /// By stream, its position in `models`.
  std::vector<int> model_of;
  /// The fraction by which all tasks may take longer before a deadline is missed. The search gives
  /// as much of it as the chip allows, and only then saves energy or CPU time.
  double headroom = 0;

  const CostTable& table_of(int stream) const { return models[model_of[stream]].table; }
};

/// Why a workload does not fit, as seen in the plans that come nearest.
struct Shortage {
  enum class Cause { kUnitTime, kCpuLimit, kPowerLimit };
  Cause cause = Cause::kUnitTime;
  /// The stream that is worst off, or that uses most of the limit, and the busiest of its units.
  int stream = 0;
  int unit = 0;
  double load = 0;
  /// The workload with lower rates, and with longer deadlines where no rate would do. It is empty
  /// if not even that meets the limits.
  Workload fitting;
};

struct JointResult {
  /// By stream. If there is a shortage, they are the plans that come nearest.
  std::vector<Plan> plans;
  Forecast forecast;
  std::vector<std::string> unit_names;

  double headroom = 0;
  /// Whether it has minimised energy, which needs every table to have energies, or else CPU time.
  bool minimises_energy = false;
  std::optional<Shortage> shortage;
  bool was_cut_short = false;
};

/// The same problem and options give the same plans, unless the result says that it was cut short.
/// Of the limits, those on power and CPU time apply, to all streams together.
JointResult search_jointly(const JointProblem& problem, const SearchOptions& options);

}  // namespace parapipe
