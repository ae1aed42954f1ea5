// The commands that make or read a cost table and run no plan: profile, plan and estimate.
#include "tuner/planning.h"

#include "api/commands/arguments.h"
#include "api/commands/earlier_files.h"
#include "api/commands/workloads.h"
#include "formats/cost_table_file.h"
#include "formats/workload.h"
#include "report/costs.h"
#include "report/folder.h"
#include "report/front.h"
#include "schedule/simulate.h"
#include "tuner/tune.h"

namespace parapipe {
namespace {

constexpr double kProfileSeconds = 20;

std::vector<double> uncut_times_ms(const CostTable& table) {
  std::vector<double> times_ms;
  for (int processor = 0; processor < table.processor_count(); ++processor) {
    const Task whole_model = uncut_lane(table.dag, processor).tasks.front();
    times_ms.push_back(task_duration_ms(table, whole_model));
  }
  return times_ms;
}

}  // namespace

commands::Report commands::profile(const Path& model, const Path& costs, const Options& options) {
  const Arguments& arguments = options.values();
  const Deadline deadline = search_options_from(arguments, kProfileSeconds).deadline;
  if (arguments.modelled && arguments.platform.soc.empty()) {
    refuse("--modelled needs --soc, to say for which chip");
  }
  if (arguments.modelled && !arguments.platform.power_command.empty()) {
    refuse("--power-command cannot apply with --modelled, which measures nothing");
  }
  require_writable_file(costs);

  const Model loaded = load_sized_model(model, arguments);
  require_no_input_at(costs, loaded, arguments);
  const Platform& platform = arguments.platform;
  const CostTable table = arguments.modelled ? profile_modelled(loaded, platform, arguments.input)
                                             : parapipe::profile(loaded, platform, arguments.input,
                                                                 deadline, arguments.progress);

  // An interrupt cuts the measurements short, so such a table is not worth keeping.
  throw_if_interrupted();
  write_file(costs, cost_table_text(table));
  return to_report(render_profile(table, uncut_times_ms(table), costs));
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
  return to_report(render_plan(result, folder), failure_of(result));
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
  return to_report(render_estimate(scored, table.origin));
}

}  // namespace parapipe
