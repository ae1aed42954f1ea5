#include "report/findings.h"

#include "base/text.h"

namespace parapipe {

Prediction Entry::figures() const {
  Prediction figures = plan ? plan->predicted : Prediction{};
  if (measured) {
    figures.latency_ms = measured->latency_ms;
    figures.fps = measured->fps;
  }
  return figures;
}

FrontEnds Findings::ends() const {
  FrontEnds found = front_ends(figures_of(front));
  if (steady_throughput != kNone) found.throughput = steady_throughput;
  return found;
}

std::vector<std::string> Findings::ends_at(int position) const {
  const FrontEnds found = ends();
  std::vector<std::string> names;
  if (position == found.latency) names.emplace_back("latency");
  if (position == found.throughput) names.emplace_back("throughput");
  if (position == found.energy) names.emplace_back("energy");
  return names;
}

std::vector<Prediction> figures_of(const std::vector<Entry>& entries) {
  std::vector<Prediction> figures;
  figures.reserve(entries.size());
  for (const Entry& entry : entries) figures.push_back(entry.figures());
  return figures;
}

Gaps gaps_of(const Prediction& predicted, const Bounds& bounds) {
  const auto gap = [](double ms, double bound_ms) {
    return bound_ms > 0 && ms > bound_ms * (1 + 1e-9) ? ms / bound_ms - 1 : 0;
  };
  return {gap(predicted.latency_ms, bounds.latency_ms),
          gap(1000 / predicted.fps, bounds.period_ms)};
}

std::string plan_file_name(int position) {
  return fmt::format("plans/plan-{:02}.json", position + 1);
}

void require_a_plan(const Findings& findings) {
  if (!findings.front.empty()) return;
  fail("no plan meets the limits; the nearest is '{}', whose {}", findings.nearest->name,
       findings.misses);
}

std::string run_command_for(const Findings& findings, const std::string& plan_file) {
  const std::string& model =
      findings.model_file.empty() ? findings.table.origin.model_name : findings.model_file;
  std::string command =
      fmt::format("parapipe run {} --plan {}", shell_word(model.empty() ? "MODEL.onnx" : model),
                  shell_word(plan_file));
  for (const std::string& flag : findings.flags) command += " " + shell_word(flag);
  return command;
}

std::string predicted_from(const Origin& origin) {
  return origin.source.empty() ? "predicted"
                               : fmt::format("predicted from {} costs", origin.source);
}

std::string basis(const Findings& findings) {
  const Entry& first = findings.front.empty() ? findings.nearest.value() : findings.front.front();
  return first.measured ? "measured" : predicted_from(findings.table.origin);
}

}  // namespace parapipe
