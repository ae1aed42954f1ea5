#include "tuner/tune.h"

#include <parapipe/tune.h>

#include "report/folder.h"

namespace parapipe {

std::vector<TunedPlan> tune(const Path& model, const Path& folder, const TuneOptions& options) {
  Tuning tuning{{options.soc, options.ort_library}, options.input};
  tuning.search = search_options("auto", "auto", options.time_limit_s, options.min_fps,
                                 options.max_latency_ms, options.max_power_w);
  tuning.search.progress = Progress(options.progress);
  require_writable_folder(folder);
  const Findings findings = tune(with_fixed_shapes(load_model(model), options.shapes), tuning);
  require_a_plan(findings);
  write_findings(findings, folder, /*with_costs=*/true);
  std::vector<TunedPlan> plans;
  for (const Entry& entry : findings.front) {
    const Prediction figures = entry.figures();
    plans.push_back(
        {folder / plan_file_name(isize(plans)), entry.name, figures.latency_ms, figures.fps});
  }
  return plans;
}

}  // namespace parapipe
