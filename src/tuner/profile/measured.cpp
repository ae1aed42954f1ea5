#include "tuner/profile/measured.h"

#include <set>

#include "base/stats.h"
#include "onnx/divide.h"
#include "platform/cpus.h"
#include "runtime/measure.h"
#include "tuner/profile/empty_table.h"
#include "tuner/profile/energy.h"
#include "tuner/profile/overheads.h"
#include "tuner/profile/task_timing.h"

namespace parapipe {
namespace {

constexpr int kMeasuredDigits = 5;

/// The uncut model's time on each processor, without the profiler. They take turns, so that a
/// change in the machine's speed touches all alike.
std::vector<double> time_uncut(const Model& model, Engine& engine, const PlanScope& scope,
                               const std::vector<int>& processors, const Frame& frame,
                               const Deadline& deadline) {
  constexpr int kRounds = 6;
  constexpr double kLongestTrialMs = 200;
  std::vector<std::unique_ptr<Pipeline>> pipelines;
  pipelines.reserve(processors.size());
  for (const int p : processors) {
    pipelines.push_back(
        std::make_unique<Pipeline>(model, engine, scope, Plan{{uncut_lane(model.dag, p)}}));
  }
  const double trial_ms =
      std::min(kLongestTrialMs, deadline.remaining_ms() / (2 * kRounds * isize(processors)));
  std::vector<std::vector<Trial>> trials(processors.size());
  for (int round = 0; round < kRounds && (round == 0 || !deadline.passed()); ++round) {
    for (int i = 0; i < isize(processors); ++i) {
      trials[i].push_back(measure_trial(*pipelines[i], {frame}, {1, trial_ms}));
    }
  }
  std::vector<double> times_ms;
  times_ms.reserve(trials.size());
  for (const auto& of_processor : trials) times_ms.push_back(summarise(of_processor).p50_ms);
  return times_ms;
}

}  // namespace

CostTable measure_costs(const Model& model, Engine& engine, const EngineFactory& open_engine,
                        const Machine& machine, const Frame& frame, EnergyMeter* meter,
                        const Deadline& whole, const Progress& progress) {
  constexpr double kLongestProfileMs = 2000;
  std::set<std::string> tensors;
  for (const TensorEdge& edge : model.edges) tensors.insert(edge.tensor);
  CostTable table = empty_table(model, engine.probe({tensors.begin(), tensors.end()}, frame),
                                machine.processors, frame);
  table.divides = find_divisions(model, *engine.fixed_types());
  table.origin.source = "measured";
  table.origin.cpu = machine.topology.name;
  table.name = fmt::format("{} on {}", table.origin.model_name, machine.topology.name);
  std::vector<int> kinds;
  std::vector<int> driven;
  for (const int twin : machine.twin)
    intern(table.processors[twin].engine.is_plain() ? kinds : driven, twin);
  const Deadline for_times = whole.share(meter == nullptr ? 1 : 0.7);
  const Deadline deadline =
      for_times.share(1.0 * isize(kinds) / (isize(kinds) + 1.5 * isize(driven)));
  std::map<int, Lane> busy_lanes;
  const auto record = [&](int kind, const std::vector<double>& times_ms, Lane lane) {
    busy_lanes[kind] = std::move(lane);
    for (int op = 0; op < table.operator_count(); ++op) {
      const double ms = rounded(times_ms[op], kMeasuredDigits);
      for (int p = 0; p < table.processor_count(); ++p) {
        if (machine.twin[p] == kind) table.ms[op][p] = ms;
      }
    }
  };

  progress("measuring the cost of tasks and transfers");
  measure_overheads(open_engine, machine, deadline.share(0.15), progress, table);
  progress("timing the uncut model");
  const std::vector<double> uncut_ms =
      time_uncut(model, engine, table, kinds, frame, deadline.share(0.5));

  for (int k = 0; k < isize(kinds); ++k) {
    const Processor& processor = table.processors[kinds[k]];
    progress("timing each operator on {} ({:.3g} ms uncut)", processor.name, uncut_ms[k]);
    const Deadline share = deadline.share(1.0 / (isize(kinds) - k)).within_ms(kLongestProfileMs);
    std::vector<double> times_ms;
    run_pinned(cpus_of(processor).front(),
               [&] { times_ms = engine.time_operators(processor, frame, share); });
    fit_to_total(times_ms, std::max(uncut_ms[k] - processor.task_ms, 0.1 * uncut_ms[k]));
    record(kinds[k], times_ms, uncut_lane(model.dag, kinds[k]));
  }
  for (int k = 0; k < isize(driven); ++k) {
    progress("timing the operators on {}", table.processors[driven[k]].name);
    DrivenCosts costs = time_driven(model, engine, table, driven[k], kinds.front(), frame,
                                    for_times.share(1.0 / (isize(driven) - k)), progress);
    record(driven[k], costs.ms, std::move(costs.lane));
  }
  if (meter != nullptr) {
    progress("measuring power with {}", meter->name());
    measure_energy(model, engine, machine, busy_lanes, frame, *meter, whole, table);
  }
  return table;
}

}  // namespace parapipe
