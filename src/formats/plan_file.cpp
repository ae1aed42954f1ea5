#include "formats/plan_file.h"

#include <set>

#include "formats/clock_file.h"
#include "formats/division_file.h"
#include "formats/parts.h"
#include "formats/validate.h"

namespace parapipe {
namespace {

constexpr const char* kPlanFormat = "parapipe-plan";
constexpr int kPlanVersion = 1;

Json lane_json(const Lane& lane, const PlanScope& scope) {
  const std::vector<std::string> names = with_parts(scope, lane.splits).operator_names;
  Json stages = Json::array();
  for (const Task& task : lane.tasks) {
    Json operators = Json::array();
    for (const int op : task.operators) operators.push_back(names[op]);
    stages[task.stage]["tasks"].push_back(
        {{"processor", scope.processors[task.processor].name}, {"operators", operators}});
  }
  Json entry = {{"frames_in_flight", lane.frames_in_flight}, {"stages", std::move(stages)}};
  if (!lane.splits.empty()) entry["splits"] = splits_json(lane.splits, scope);
  return entry;
}

}  // namespace

PlanFile::PlanFile(JsonValue document) : document_(std::move(document)) {
  document_.require_format(kPlanFormat, kPlanVersion);
  document_.allow_only({"format", "version", "name", "source", "energy_source", "model", "machine",
                        "processors", "lanes", "clocks", "clock_domains", "predicted", "measured",
                        "task_ms"});
  origin_ = read_origin(document_);
  if (const auto list = document_.find("processors")) processors_ = read_processors(*list);
  if (const auto list = document_.find("clock_domains")) domains_ = read_recorded_domains(*list);

  for (const JsonValue& lane : document_["lanes"].some_items(kMostUnits)) {
    lane.allow_only({"frames_in_flight", "stages", "splits"});
    const std::vector<JsonValue> stages = lane["stages"].some_items(kMostOperators);
    // By default a lane has one frame in flight for each stage.
    const auto given = lane.find("frames_in_flight");
    const long long frames = given ? given->integer(1, kMostFramesInFlight)
                                   : std::min(isize(stages), kMostFramesInFlight);
    lanes_.push_back({lane, static_cast<int>(frames), {}});

    for (int stage = 0; stage < isize(stages); ++stage) {
      stages[stage].allow_only({"tasks"});
      for (const JsonValue& task : stages[stage]["tasks"].some_items(kMostOperators)) {
        task.allow_only({"processor", "operators"});
        lanes_.back().tasks.push_back({task, stage});
      }
    }
  }
}

std::vector<JsonValue> PlanFile::processor_names() const {
  std::set<std::string> seen;
  std::vector<JsonValue> names;
  for (const LaneEntry& lane : lanes_) {
    for (const TaskEntry& task : lane.tasks) {
      const JsonValue name = task.value["processor"];
      if (seen.insert(name.text()).second) names.push_back(name);
    }
  }
  return names;
}

bool PlanFile::has_splits() const {
  return std::ranges::any_of(lanes_,
                             [](auto& lane) { return lane.value.find("splits").has_value(); });
}

// Those fields were free-form in the first release, and a user who edits the tasks may leave them
// as they were. So figures that do not fit are passed over, and never refused.
Expectation PlanFile::expectation() const {
  const nlohmann::json& content = document_.content();
  const auto figure = [&](const std::string& pointer) {
    const nlohmann::json::json_pointer place(pointer);
    const bool is_given = content.contains(place) && content[place].is_number();
    return is_given ? std::max(0.0, content[place].get<double>()) : 0.0;
  };
  const double predicted_fps = figure("/predicted/fps");
  const double measured_fps = figure("/measured/fps");
  const double scale = measured_fps > 0 ? predicted_fps / measured_fps : 1;

  size_t tasks = 0;
  for (const LaneEntry& lane : lanes_) tasks += lane.tasks.size();
  if (predicted_fps == 0 || content.value("task_ms", nlohmann::json()).size() != tasks) return {};

  Expectation expected{scale * figure("/predicted/unloaded_latency_ms"), predicted_fps / scale};
  for (size_t task = 0; task < tasks; ++task) {
    expected.task_ms.push_back(scale * figure(fmt::format("/task_ms/{}", task)));
  }
  return expected;
}

Plan PlanFile::resolve(const PlanScope& scope) const {
  Plan plan = look_up_names(scope);
  if (const auto fault = find_fault(plan, scope)) report(*fault);
  if (const auto clocks = document_.find("clocks")) {
    plan.clocks = domains_.empty() ? read_clocks(*clocks) : read_clocks(*clocks, domains_);
  }
  return plan;
}

Plan PlanFile::resolve(const CostTable& table) const {
  Plan plan = look_up_names(table);
  if (const auto fault = find_fault(plan, table)) report(*fault);
  const auto clocks = document_.find("clocks");
  if (!clocks) return plan;

  // A table without domains, such as a modelled one, holds for the highest clocks.
  const bool is_at_highest =
      !domains_.empty() && !lowers_a_clock(read_clocks(*clocks, domains_), domains_);
  if (!table.clocks.empty() || !is_at_highest) plan.clocks = read_clocks(*clocks, table.clocks);
  return plan;
}

Plan PlanFile::look_up_names(const PlanScope& scope) const {
  const NameIndex processors("processor", names_of(scope.processors));
  Plan plan;
  for (const LaneEntry& entry : lanes_) {
    Lane& lane = plan.lanes.emplace_back(Lane{entry.frames_in_flight, {}});
    NameIndex operators("operator", scope.operator_names);
    if (const auto splits = entry.value.find("splits")) {
      lane.splits = read_splits(*splits, operators);
    }
    for (const auto& [value, stage] : entry.tasks) {
      Task& task = lane.tasks.emplace_back(Task{processors.find(value["processor"]), {}, stage});
      for (const JsonValue& name : value["operators"].items()) {
        task.operators.push_back(operators.find(name));
      }
    }
  }
  return plan;
}

void PlanFile::report(const PlanFault& fault) const {
  if (fault.lane == kNone) document_.refuse_here(fault.problem);
  const LaneEntry& lane = lanes_[fault.lane];
  if (fault.split != kNone) lane.value["splits"].items()[fault.split].refuse_here(fault.problem);
  if (fault.task != kNone) lane.tasks[fault.task].value.refuse_here(fault.problem);
  lane.value.refuse_here(fault.problem);
}

Json prediction_json(const Prediction& predicted) {
  Json object = {{"latency_ms", tidy(predicted.latency_ms)},
                 {"unloaded_latency_ms", tidy(predicted.unloaded_latency_ms)},
                 {"fps", tidy(predicted.fps)}};
  if (predicted.energy_mj) object["energy_mj"] = tidy(*predicted.energy_mj);
  if (const auto& at_rate = predicted.at_rate) {
    object["at_rate"] = {{"fps", tidy(at_rate->fps)},
                         {"energy_mj", tidy(at_rate->energy_mj)},
                         {"power_w", tidy(at_rate->power_w())}};
  }
  return object;
}

Json measurement_json(const Measurement& measured) {
  constexpr int kDigits = 5;
  Json too_few_samples = Json::array();
  if (!measured.has_p99()) too_few_samples.push_back("p99_ms");
  if (!measured.has_spread()) too_few_samples.push_back("spread");

  Json object = {{"p50_ms", rounded(measured.p50_ms, kDigits)},
                 {"p99_ms", rounded(measured.p99_ms, kDigits)},
                 {"latency_ms", rounded(measured.latency_ms, kDigits)},
                 {"fps", rounded(measured.fps, kDigits)},
                 {"spread", rounded(measured.spread, kDigits)},
                 {"frames", measured.frames},
                 {"trials", measured.trials},
                 {"too_few_samples", std::move(too_few_samples)}};
  if (measured.error) object["error"] = rounded(*measured.error, 3);
  return object;
}

Json plan_json(const Plan& plan, const CostTable& table) {
  Json document = {
      {"format", kPlanFormat}, {"version", kPlanVersion}, {"name", describe(plan, table)}};
  add_origin(table.origin, document);
  document["predicted"] = prediction_json(plan.predicted);
  for (const Lane& lane : plan.lanes) {
    for (const int p : processors_of(lane.tasks)) {
      document["processors"].push_back(processor_json(table.processors[p]));
    }
  }
  if (!table.clocks.empty()) {
    // Those at their highest are named too, so that a runner can warn of others.
    Clocks clocks;
    for (const ClockDomain& domain : table.clocks)
      clocks[domain.name] = mhz_of(domain, plan.clocks);
    document["clocks"] = clocks_json(clocks);
    document["clock_domains"] = recorded_domains_json(table.clocks);
  }
  for (const Lane& lane : plan.lanes) document["lanes"].push_back(lane_json(lane, table));
  for (const double ms : plan.predicted.task_ms) document["task_ms"].push_back(rounded(ms, 4));
  return document;
}

}  // namespace parapipe
