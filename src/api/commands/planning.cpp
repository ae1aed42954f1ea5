// The commands that make or read a cost table and run no plan: profile, plan, compare and estimate.
#include "tuner/planning.h"

#include "api/commands/arguments.h"
#include "api/commands/earlier_files.h"
#include "api/commands/workloads.h"
#include "formats/cost_table_file.h"
#include "formats/exclusion.h"
#include "formats/workload.h"
#include "report/comparison.h"
#include "report/costs.h"
#include "report/folder.h"
#include "report/front.h"
#include "schedule/simulate.h"
#include "tuner/tune.h"

namespace parapipe {
namespace {

constexpr double kProfileSeconds = 20;
constexpr double kCompareSeconds = 120;

std::vector<double> uncut_times_ms(const CostTable& table) {
  std::vector<double> times_ms;
  for (int processor = 0; processor < table.processor_count(); ++processor) {
    const Task whole_model = uncut_lane(table.dag, processor).tasks.front();
    times_ms.push_back(task_duration_ms(table, whole_model));
  }
  return times_ms;
}

CostTable costs_of(const Model& model, const Arguments& arguments, const Deadline& deadline) {
  const Platform& platform = arguments.platform;
  if (arguments.modelled && platform.soc.empty()) {
    refuse("--modelled needs --soc, to say for which chip");
  }
  if (arguments.modelled && !platform.power_command.empty()) {
    refuse("--power-command cannot apply with --modelled, which measures nothing");
  }
  CostTable table = arguments.modelled
                        ? profile_modelled(model, platform, arguments.input)
                        : profile(model, platform, arguments.input, deadline, arguments.progress);

  // An interrupt cuts the measurements short, so such a table is not worth keeping.
  throw_if_interrupted();
  return table;
}

CostTable costs_to_compare(const Path& file, const Arguments& arguments, const Deadline& deadline) {
  if (!is_json_file(file)) return costs_of(load_sized_model(file, arguments), arguments, deadline);

  const Platform& platform = arguments.platform;
  if (arguments.modelled || !platform.soc.empty() || !arguments.shapes.empty() ||
      !arguments.input.empty()) {
    refuse("--soc, --modelled, --shape and --input are for a model, and {} is a cost table",
           file.string());
  }
  require_no_scaling(arguments.input.pixels);
  CostTable table = read_cost_table(JsonValue::read(file));
  require_known_names(platform.selection.excluded, table.processors, platform.backends().names());
  withdraw_excluded(platform.selection.excluded, table);
  return table;
}

}  // namespace

commands::Report commands::profile(const Path& model, const Path& costs, const Options& options) {
  const Arguments& arguments = options.values();
  const Deadline deadline = search_options_from(arguments, kProfileSeconds).deadline;
  require_writable_file(costs);

  const Model loaded = load_sized_model(model, arguments);
  require_no_input_at(costs, loaded, arguments);
  const CostTable table = costs_of(loaded, arguments, deadline);
  write_file(costs, cost_table_text(table));
  return to_report(render_profile(table, uncut_times_ms(table), costs), arguments);
}

commands::Report commands::plan(const Path& costs, const Path& folder, const Options& options) {
  if (lists_streams(costs)) return plan_streams(costs, folder, options.values());
  refuse_flags_of_workloads(options.values());
  const SearchOptions search = search_options_from(options.values(), kPlanSeconds);
  require_writable_folder(folder);

  const Platform& platform = options.values().platform;
  const TuneResult result =
      plan_from_file(costs, search, platform.selection.excluded, platform.backends().names());
  write_folder(result, folder, /*with_costs=*/false);
  warn_of_stale_plans(result, folder, options.values().warn);
  return to_report(render_plan(result, folder), options.values(), failure_of(result));
}

commands::Report commands::compare(const Path& model_or_costs, const Options& options) {
  const Arguments& arguments = options.values();
  const SearchOptions search = search_options_from(arguments, kCompareSeconds);
  const Deadline for_profiling = search.deadline.share(kProfileSeconds / kCompareSeconds);
  const CostTable table = costs_to_compare(model_or_costs, arguments, for_profiling);
  return to_report(render_comparison(table, compare_searches(table, search)), arguments);
}

commands::Report commands::estimate(const Path& costs, const Path& plan_file,
                                    const Options& options) {
  const CostTable table = read_cost_table(JsonValue::read(costs));
  Plan resolved = PlanFile(JsonValue::read(plan_file)).resolve(table);
  ScoredPlan scored = scored_plan(std::move(resolved), table);

  const Arguments& arguments = options.values();
  if (const auto& fps = arguments.rate) {
    Prediction& predicted = scored.plan.value().predicted;
    if (!predicted.energy_mj) {
      arguments.warn("--rate adds nothing, because the cost table lacks this plan's energies");
    }
    if (*fps > predicted.fps) arguments.warn("the plan cannot reach {:g} frames/s", *fps);
    add_energy_at_rate(*fps, predicted);
  }
  return to_report(render_estimate(scored, table.origin), arguments);
}

}  // namespace parapipe
