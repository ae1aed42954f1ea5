#include "report/costs.h"

#include "base/text.h"
#include "formats/plan_file.h"
#include "report/front.h"
#include "report/table.h"

namespace parapipe {

Rendering render_profile(const CostTable& table, const std::vector<double>& uncut_ms,
                         const Path& file) {
  Json document = {{"file", file.string()},
                   {"source", table.origin.source},
                   {"operators", table.operator_count()},
                   {"uncut_ms", Json::object()}};
  Table rows = {{"processor", "uncut ms", "ms a task"}};
  for (int p = 0; p < table.processor_count(); ++p) {
    const Processor& processor = table.processors[p];
    const bool runs_uncut = uncut_ms[p] < kInfinity;
    if (runs_uncut) document["uncut_ms"][processor.name] = tidy(uncut_ms[p]);
    rows.push_back(
        {processor.name, runs_uncut ? figure(uncut_ms[p]) : "-", figure(processor.task_ms)});
  }

  std::string text = fmt::format("{}, {}: {}\n\n{}\nNext:\n  parapipe plan {} -o out\n", table.name,
                                 table.origin.source, counted(table.operator_count(), "operator"),
                                 to_text(rows), shell_word(file));
  return {std::move(document), std::move(text), std::move(rows)};
}

Rendering render_estimate(const ScoredPlan& scored, const Origin& origin) {
  const Prediction& predicted = scored.plan.value().predicted;

  Json document = prediction_json(predicted);
  if (origin.source == "modelled") document["source"] = origin.source;
  if (!origin.energy.empty()) document["energy_source"] = origin.energy;

  std::string text = fmt::format("{}, {}\n", scored.name, predicted_from(origin));
  if (const Clocks& clocks = scored.plan->clocks; !clocks.empty()) {
    text += fmt::format("clocks      {} MHz\n", describe(clocks));
  }
  text += fmt::format("latency     {} ms ({} for a frame alone)\n", figure(predicted.latency_ms),
                      figure(predicted.unloaded_latency_ms));
  text += fmt::format("frame rate  {} frames/s\n", figure(predicted.fps));
  if (predicted.energy_mj) {
    text += fmt::format("energy      {} mJ a frame, at {} W\n", figure(*predicted.energy_mj),
                        figure(predicted.power_w()));
  }
  if (const auto& at_rate = predicted.at_rate) {
    text +=
        fmt::format("            {} mJ a frame and {} W at {} frames/s\n",
                    figure(at_rate->energy_mj), figure(at_rate->power_w()), figure(at_rate->fps));
  }
  return {std::move(document), std::move(text)};
}

}  // namespace parapipe
