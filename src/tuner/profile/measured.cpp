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

/// The uncut model's time on each of these processors, without the profiler. They are timed in
/// turn, so that a change in the machine's speed touches all alike.
std::vector<double> time_uncut(Compiler& compiler, const PlanScope& scope,
                               const std::vector<int>& processors, const Frame& frame,
                               const Deadline& deadline) {
  constexpr int kUncutRounds = 6;
  constexpr double kLongestUncutTrialMs = 200;

  std::vector<std::unique_ptr<Pipeline>> pipelines;
  pipelines.reserve(processors.size());
  for (const int p : processors) {
    pipelines.push_back(
        std::make_unique<Pipeline>(compiler, scope, Plan{{uncut_lane(scope.dag, p)}}));
  }

  const double trial_ms = std::min(
      kLongestUncutTrialMs, deadline.remaining_ms() / (2 * kUncutRounds * isize(processors)));
  std::vector<std::vector<Trial>> trials(processors.size());
  for (int round = 0; round < kUncutRounds && (round == 0 || !deadline.passed()); ++round) {
    for (int i = 0; i < isize(processors); ++i) {
      trials[i].push_back(measure_trial(*pipelines[i], {frame}, {1, trial_ms}));
    }
  }

  std::vector<double> times_ms;
  times_ms.reserve(trials.size());
  for (const auto& of_processor : trials) times_ms.push_back(summarise(of_processor).p50_ms);
  return times_ms;
}

/// The table with all that is known before anything is timed.
CostTable describe_model(Compiler& compiler, const Machine& machine, const Frame& frame) {
  const Model& model = compiler.model();
  std::set<std::string> tensors;
  for (const TensorEdge& edge : model.edges) tensors.insert(edge.tensor);
  const auto types = compiler.inspector().probe({tensors.begin(), tensors.end()}, frame);

  CostTable table = empty_table(model, types, machine.processors, frame);
  table.divides = find_divisions(model, *compiler.fixed_types());
  table.origin.source = "measured";
  table.origin.cpu = machine.topology.name;
  table.name = fmt::format("{} on {}", table.origin.model_name, machine.topology.name);
  return table;
}

}  // namespace

CostTable measure_costs(Compiler& compiler, const Machine& machine, const Frame& frame,
                        EnergyMeter* meter, const Deadline& deadline, const Progress& progress) {
  constexpr double kLongestProfileMs = 2000;
  CostTable table = describe_model(compiler, machine, frame);

  // Only one of each set of twins is timed. A processor that runs everything can run the uncut
  // model under its engine's profiler. The others are timed task by task, which takes longer.
  std::vector<int> uncut;
  std::vector<int> task_by_task;
  for (const int twin : machine.twin) {
    intern(machine.abilities[twin].runs_everything ? uncut : task_by_task, twin);
  }
  const Deadline for_times = deadline.share(meter == nullptr ? 1 : 0.7);
  const Deadline for_uncut =
      for_times.share(isize(uncut) / (isize(uncut) + 1.5 * isize(task_by_task)));

  std::map<int, Lane> busy_lanes;
  const auto record = [&](int timed, OperatorTimes times) {
    busy_lanes[timed] = std::move(times.busy_lane);
    for (int op = 0; op < table.operator_count(); ++op) {
      const double ms = rounded(times.ms[op], kMeasuredDigits);
      for (int p = 0; p < table.processor_count(); ++p) {
        if (machine.twin[p] == timed) table.ms[op][p] = ms;
      }
    }
  };

  progress("measuring the cost of tasks and transfers");
  measure_overheads(compiler, machine, for_uncut.share(0.15), progress, table);

  progress("timing the uncut model");
  const std::vector<double> uncut_ms =
      time_uncut(compiler, table, uncut, frame, for_uncut.share(0.5));
  for (int k = 0; k < isize(uncut); ++k) {
    const Processor& processor = table.processors[uncut[k]];
    progress("timing each operator on {} ({:.3g} ms uncut)", processor.name, uncut_ms[k]);
    const Deadline share = for_uncut.share(1.0 / (isize(uncut) - k)).within_ms(kLongestProfileMs);

    std::optional<std::vector<double>> times_ms = compiler.time_operators(processor, frame, share);
    if (!times_ms) {
      ensure(k > 0, "the reference backend has a profiler");
      task_by_task.push_back(uncut[k]);
      continue;
    }
    fit_to_total(*times_ms, std::max(uncut_ms[k] - processor.task_ms, 0.1 * uncut_ms[k]));
    record(uncut[k], {std::move(*times_ms), uncut_lane(table.dag, uncut[k])});
  }

  for (int k = 0; k < isize(task_by_task); ++k) {
    const int processor = task_by_task[k];
    progress("timing the operators on {}", table.processors[processor].name);
    const Deadline share = for_times.share(1.0 / (isize(task_by_task) - k));
    record(processor,
           time_as_tasks({compiler, table, frame, processor, uncut.front()}, share, progress));
  }

  if (meter != nullptr) {
    progress("measuring power with {}", meter->name());
    measure_energy(compiler, machine, busy_lanes, frame, *meter, deadline, table);
  }
  return table;
}

}  // namespace parapipe
