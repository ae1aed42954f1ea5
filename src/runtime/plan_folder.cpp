#include "runtime/plan_folder.h"

#include "base/json_writer.h"
#include "formats/cost_table_file.h"
#include "formats/workload.h"
#include "platform/cpus.h"
#include "schedule/simulate.h"

namespace parapipe {
namespace {

std::vector<JsonValue> read_ends(const Path& folder) {
  std::vector<JsonValue> plans;
  for (const char* end : {"latency.json", "throughput.json"}) {
    if (!exists(folder / end)) {
      refuse(
          "{}: it has no {}; give a plan's file, or a folder that `tune` has written for a model{}",
          folder.string(), end,
          exists(deployment_in(folder)) ? ". Open its deployment.json with Deployment" : "");
    }
    plans.push_back(JsonValue::read(folder / end));
  }
  return plans;
}

int core_count(const Plan& plan, const CostTable& table) {
  int cores = 0;
  for (const Lane& lane : plan.lanes) cores += cores_used(table, lane);
  return cores;
}

/// Nobody has compared these plans' outputs with the model's. So they use only the lanes of plans
/// that were, and the engine that such comparisons take as right.
std::vector<Plan> simple_plans(const CostTable& table, const std::vector<Plan>& front) {
  std::vector<Plan> plans;
  int most_cores = 1;  // the front may have been made under a limit on CPU time
  for (const Plan& plan : front) {
    most_cores = std::max(most_cores, core_count(plan, table));
    if (plan.lanes.size() == 1) continue;
    for (const Lane& lane : plan.lanes) plans.push_back({{lane}});
  }

  Plan replicas;
  UnitSet taken;
  for (int p = 0; p < table.processor_count(); ++p) {
    const Processor& processor = table.processors[p];
    const int cores = isize(cpus_of(processor));
    if (processor.engine != EngineChoice{} || is_accelerator(processor)) continue;
    if (cores == 0 || cores > most_cores || !table.can_run_all({p})) continue;

    plans.push_back({{uncut_lane(table.dag, p)}});
    if (cores > 1 || isize(replicas.lanes) == most_cores || (taken & table.unit_sets[p]).any())
      continue;
    replicas.lanes.push_back(uncut_lane(table.dag, p));
    taken |= table.unit_sets[p];
  }
  if (replicas.lanes.size() > 1) plans.push_back(std::move(replicas));
  return plans;
}

/// Collects a folder's plans, each of them once.
class FolderPlans {
 public:
  FolderPlans(const Path& model, const Path& folder, const Platform& platform)
      : folder_(folder), platform_(platform) {
    const std::vector<JsonValue> ends = read_ends(folder);
    bound_.push_back(bind_in_place(load_model(model), ends[0], platform));
    for_backlog_ = add(ends[1]);
    compiled_count_ = isize(bound_);
  }

  /// A runner can do without these, so one that does not fit the model or the machine is left out.
  void add_spares() {
    for (const Path& file : folders_in(folder_ / "plans")) {
      unless_unusable([&] { add(JsonValue::read(file)); });
    }
    unless_unusable([&] { add_plans_from_costs(); });
  }

  std::unique_ptr<Pipeline> start() {
    if (!platform_.cores.empty()) move_plans();
    warn_of_other_clocks(bound_.front());

    ModelLoader loader(bound_.front(), platform_, /*has_several_plans=*/compiled_count_ > 1);
    PlanSet set{.for_backlog = for_backlog_};
    for (const BoundPlan& bound : bound_) {
      set.plans.push_back(isize(set.plans) < compiled_count_
                              ? loader.compiled(bound)
                              : RunnablePlan{bound.scope, bound.plan, bound.expected});
    }
    return loader.start(std::move(set));
  }

 private:
  static void unless_unusable(const std::function<void()>& step) {
    try {
      step();
    } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): see add_spares()
    }
  }

  int add(const JsonValue& document) {
    const auto is_same = [&](const BoundPlan& other) {
      return other.document->content()["lanes"] == document["lanes"].content();
    };
    if (const auto known = std::ranges::find_if(bound_, is_same); known != bound_.end()) {
      return static_cast<int>(known - bound_.begin());
    }
    bound_.push_back(bind_beside(bound_.back(), document, platform_));
    return isize(bound_) - 1;
  }

  void add_plans_from_costs() {
    const CostTable table = read_cost_table(JsonValue::read(folder_ / "costs.json"));
    const auto as_file = [&](Plan plan) {
      plan.predicted = predict(table, plan);
      return JsonValue::parse(to_text(plan_json(plan, table)), (folder_ / "costs.json").string());
    };

    std::vector<Plan> front;
    for (BoundPlan& bound : bound_) {
      front.push_back(PlanFile(*bound.document).resolve(table));
      // The plans of earlier releases do not list their tasks' times.
      if (bound.expected.task_ms.empty())
        bound.expected = PlanFile(as_file(front.back())).expectation();
    }
    for (const Plan& plan : simple_plans(table, front))
      unless_unusable([&] { add(as_file(plan)); });
  }

  void move_plans() {
    std::vector<Processor> processors;
    for (int plan = 0; plan < compiled_count_; ++plan) {
      std::ranges::copy(bound_[plan].scope.processors, std::back_inserter(processors));
    }
    const CoreMoves moves(processors, platform_.cores, read_topology());
    std::erase_if(bound_, [&](const BoundPlan& bound) { return !moves.covers(bound.scope); });
    for (BoundPlan& bound : bound_) bound.scope = moves.applied_to(bound.scope);
  }

  const Path& folder_;
  const Platform& platform_;
  std::vector<BoundPlan> bound_;
  int for_backlog_ = 0;
  int compiled_count_ = 0;
};

}  // namespace

std::unique_ptr<Pipeline> start_folder(const Path& model, const Path& folder,
                                       const Platform& platform) {
  const MemoryTrim afterwards;
  FolderPlans plans(model, folder, platform);
  plans.add_spares();
  return plans.start();
}

}  // namespace parapipe
