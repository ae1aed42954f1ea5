// Reads and writes the parapipe-plan file format, which docs/formats.md describes.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "base/json_reader.h"
#include "formats/cost_table.h"
#include "formats/plan.h"

namespace parapipe {

struct PlanFault;

/// A plan as it is written in a file, where operators and processors have names.
///
/// Reading takes two steps, because the file itself says which input shapes and processors it
/// needs. The constructor checks the file's structure. The caller then builds a PlanScope, and
/// resolve() turns the names into indices. Every method reports a problem by throwing InputError
/// with the place in the file.
class PlanFile {
 public:
  explicit PlanFile(JsonValue document);

  const JsonValue& document() const { return document_; }
  const Origin& origin() const { return origin_; }
  /// Returns the processors as the planner recorded them. A hand-written plan usually has none.
  const std::vector<Processor>& recorded_processors() const { return processors_; }
  /// Returns the name of each processor that the tasks use, at its first appearance in the file.
  std::vector<JsonValue> processor_names() const;

  /// Returns the clock domains as the planner recorded them. A hand-written plan has none.
  const std::vector<ClockDomain>& recorded_domains() const { return domains_; }

  bool has_splits() const;
  Expectation expectation() const;

  /// Returns the validated plan, with indices into `scope` and no prediction.
  Plan resolve(const PlanScope& scope) const;
  /// Does the same, and also checks that each processor can run the operators that it is given, and
  /// that the table has the plan's clocks.
  Plan resolve(const CostTable& table) const;

 private:
  struct TaskEntry {
    JsonValue value;
    int stage;
  };
  struct LaneEntry {
    JsonValue value;
    int frames_in_flight;
    std::vector<TaskEntry> tasks;
  };
  Plan look_up_names(const PlanScope& scope) const;
  /// Throws InputError at the place in the file that the fault refers to.
  [[noreturn]] void report(const PlanFault& fault) const;

  JsonValue document_;
  Origin origin_;
  std::vector<Processor> processors_;
  std::vector<ClockDomain> domains_;
  std::vector<LaneEntry> lanes_;
};

/// Returns the value of a plan's "predicted" field.
nlohmann::ordered_json prediction_json(const Prediction& predicted);

/// Returns the value of a plan's "measured" field.
nlohmann::ordered_json measurement_json(const Measurement& measured);

/// Returns the content of the plan's file. The caller may add a "measured" field before writing it.
nlohmann::ordered_json plan_json(const Plan& plan, const CostTable& table);

}  // namespace parapipe
