// The parapipe-plan file format. docs/formats.md describes it.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "base/json_reader.h"
#include "formats/cost_table.h"
#include "formats/plan.h"

namespace parapipe {

struct PlanFault;

/// A plan as it is written, with names. Every method throws InputError with the place in the file.
class PlanFile {
 public:
  explicit PlanFile(JsonValue document);

  const JsonValue& document() const { return document_; }
  const Origin& origin() const { return origin_; }
  /// The processors as the planner knew them. A hand-written plan usually has none.
  const std::vector<Processor>& recorded_processors() const { return processors_; }
  /// Where each processor is first named.
  std::vector<JsonValue> processor_names() const;

  bool has_splits() const;

  /// The validated plan, with indices into the scope and no prediction.
  Plan resolve(const PlanScope& scope) const;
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
  [[noreturn]] void report(const PlanFault& fault) const;

  JsonValue document_;
  Origin origin_;
  std::vector<Processor> processors_;
  std::vector<LaneEntry> lanes_;
};

nlohmann::ordered_json prediction_json(const Prediction& predicted);

nlohmann::ordered_json measurement_json(const Measurement& measured);

/// The plan's file, to which the caller may add "measured".
nlohmann::ordered_json plan_json(const Plan& plan, const CostTable& table);

}  // namespace parapipe
