#include "tuner/half_precision.h"

#include <map>

#include "base/stats.h"
#include "base/text.h"
#include "runtime/measure.h"
#include "tuner/budget.h"
#include "tuner/sensitivity.h"

namespace parapipe {
namespace {

/// Another mix of processors rounds in other places, and other frames give other errors.
constexpr double kShareOfTolerance = 0.8;

constexpr int kFirstProcessor = 0;

/// The operators in order, each on its processor, in as few tasks as that allows.
Plan sequential_plan(const Dag& dag, const std::vector<int>& processor_of) {
  Lane lane;
  for (const int op : topological_order(dag)) {
    if (lane.tasks.empty() || lane.tasks.back().processor != processor_of[op]) {
      lane.tasks.push_back({processor_of[op]});
    }
    lane.tasks.back().operators.push_back(op);
  }
  return {{lane}};
}

/// For each engine, device and half precision among these processors, the one with the most units.
/// There is no time to try many plans on a device that compiles slowly, so those are left out.
std::vector<int> widest_in_half(const Compiler& compiler,
                                const std::vector<Processor>& processors) {
  std::map<EngineChoice, int> widest;
  for (int p = 0; p < isize(processors); ++p) {
    if (processors[p].engine.precision == Precision::kExact) continue;
    if (compiler.abilities(processors[p].engine).compiles_slowly) continue;
    int& held = widest.try_emplace(processors[p].engine, p).first->second;
    if (processors[p].units.size() > processors[held].units.size()) held = p;
  }

  std::vector<int> found;
  found.reserve(widest.size());
  for (const auto& [engine, p] : widest) found.push_back(p);
  return found;
}

/// The same engine and units in the model's own types, if they can run the operator. That compiles
/// more quickly than a mix of engines does.
int exact_stand_in(const CostTable& table, int half, int op) {
  EngineChoice exact = table.processors[half].engine;
  exact.precision = Precision::kExact;
  for (int p = 0; p < table.processor_count(); ++p) {
    const bool is_alike =
        table.processors[p].engine == exact && table.units[p] == table.units[half];
    if (is_alike && table.can_run(op, p)) return p;
  }
  return kFirstProcessor;
}

/// It is infinite if the plan does not load or run.
double error_of(const Workbench& bench, const Reference& reference, const PlanScope& scope,
                const Plan& plan) {
  double error = kInfinity;
  try {
    error = reference.largest_error(bench.plans.load(scope, plan));
  } catch (const InputError&) {
    throw_if_interrupted();
  } catch (const RunError&) {
    throw_if_interrupted();
  }
  return error;
}

std::vector<int> sensitive_operators(const Workbench& bench, const Reference& reference,
                                     const CostTable& table, int half, const Deadline& deadline) {
  SensitivityProblem problem{.saved_ms = std::vector<double>(table.operator_count()),
                             .allowed_error = kShareOfTolerance * reference.tolerance_for_half()};
  std::vector<int> exact(table.operator_count());
  for (const int op : topological_order(table.dag)) {
    exact[op] = exact_stand_in(table, half, op);
    if (!table.can_run(op, half)) continue;
    problem.operators.push_back(op);
    problem.saved_ms[op] = table.ms[op][exact[op]] - table.ms[op][half];
  }
  if (problem.operators.empty()) return {};

  // Each plan stays until the next has been loaded, which can then take over its prepared weights.
  std::optional<Plan> previous;
  problem.error_with = [&](const std::vector<int>& in_half) {
    std::vector<int> processor_of = exact;
    for (const int op : in_half) processor_of[op] = half;
    const Plan plan = sequential_plan(table.dag, processor_of);
    const double error = error_of(bench, reference, table, plan);
    if (previous) bench.plans.unload(previous);
    previous = plan;
    return error;
  };
  std::vector<int> sensitive = find_sensitive_operators(problem, deadline);
  bench.plans.unload(previous);
  return sensitive;
}

/// All that the processor takes on it, and the rest on the first core. Nothing if it takes none.
std::optional<Plan> plan_mostly_on(const Workbench& bench, const PlanScope& scope, int processor) {
  const Processor& wanted = scope.processors[processor];
  std::vector<int> processor_of(scope.operator_count(), processor);
  if (bench.compiler.abilities(wanted.engine).takes_layers) {
    const std::vector<std::string> refusals = bench.compiler.why_not_each(wanted);
    for (int op = 0; op < isize(refusals); ++op) {
      if (!refusals[op].empty()) processor_of[op] = kFirstProcessor;
    }
  }
  if (!contains(processor_of, processor)) return std::nullopt;
  return sequential_plan(scope.dag, processor_of);
}

/// How many times as fast as `theirs` the plan is, over a few trials of each in turn.
double speed_against(const Workbench& bench, const PlanScope& scope, const Plan& plan,
                     const Plan& theirs, const Deadline& deadline) {
  constexpr int kMostComparisons = 5;
  constexpr double kTrialMs = 40;
  const auto latency_ms = [&](const Plan& timed) {
    return median(
        measure_trial(bench.plans.load(scope, timed), bench.frames, {1, kTrialMs}).latencies_ms);
  };
  std::vector<double> ratios;
  while (ratios.empty() || (isize(ratios) < kMostComparisons && !deadline.passed())) {
    ratios.push_back(latency_ms(theirs) / latency_ms(plan));
  }
  return median(ratios);
}

}  // namespace

std::vector<std::string> keep_sensitive_operators_exact(const Workbench& bench,
                                                        const Reference& reference,
                                                        const Deadline& deadline,
                                                        CostTable& table) {
  std::vector<std::string> notes;
  const std::vector<int> halves = widest_in_half(bench.compiler, table.processors);
  for (int left = isize(halves); const int half : halves) {
    const Processor& processor = table.processors[half];
    bench.progress("measuring the error of {}", processor.name);
    const std::vector<int> sensitive =
        sensitive_operators(bench, reference, table, half, deadline.share(1.0 / left--));
    if (sensitive.empty()) continue;

    std::vector<std::string> names;
    for (const int op : sensitive) {
      names.push_back(table.operator_names[op]);
      for (int p = 0; p < table.processor_count(); ++p) {
        if (table.processors[p].engine == processor.engine) table.ms[op][p] = kInfinity;
      }
    }
    notes.push_back(fmt::format("to meet the tolerance, {} of the {} never run in {} on {}: {}",
                                names.size(), counted(table.operator_count(), "operator"),
                                name_of(processor.engine.precision), processor.engine.name,
                                quoted_list(names)));
  }
  return notes;
}

std::string gain_of_half(const Workbench& bench, const Reference& reference, const CostTable& table,
                         const Plan& quickest, const Deadline& deadline) {
  const std::vector<Processor>& halves = bench.machine.half_processors;
  std::vector<Processor> processors = table.processors;
  processors.insert(processors.end(), halves.begin(), halves.end());
  const PlanScope scope = table.with_processors(processors);

  const Footprint& footprint = bench.plans.footprint();
  std::string note = fmt::format("--precision half would also offer {}; its gain is not measured",
                                 quoted_list(names_of(halves)));
  double best_speed = 0;
  for (const int half : widest_in_half(bench.compiler, processors)) {
    if (!can_afford(3 * footprint.load_ms + 12 * footprint.frame_ms, deadline)) break;
    bench.progress("trying {}, to see what half precision would gain", processors[half].name);
    const std::optional<Plan> plan = plan_mostly_on(bench, scope, half);
    if (!plan || !bench.plans.fits(*plan)) continue;

    const double error = error_of(bench, reference, scope, *plan);
    const double speed = bench.plans.is_loaded(plan) && error < kInfinity
                             ? speed_against(bench, scope, *plan, quickest, deadline.share(0.5))
                             : 0;
    bench.plans.unload(plan);
    if (speed <= best_speed) continue;
    best_speed = speed;
    note = fmt::format(
        "--precision half would also offer '{}', where the model ran at {:.2f}x the speed of the "
        "quickest plan here, with outputs off by {:.2g}% (measured)",
        processors[half].name, speed, 100 * error);
  }
  return note;
}

}  // namespace parapipe
