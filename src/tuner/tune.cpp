#include "tuner/tune.h"

#include "base/dtype.h"
#include "base/text.h"
#include "onnx/sample_frames.h"
#include "platform/clocks.h"
#include "schedule/simulate.h"
#include "tuner/choice.h"
#include "tuner/closed_loop.h"
#include "tuner/planning.h"
#include "tuner/profile/energy.h"
#include "tuner/profile/measured.h"
#include "tuner/profile/modelled.h"

namespace parapipe {
namespace {

constexpr int kMostFinalists = 5;
constexpr int kMostFrames = 8;
constexpr int kRandomFrames = 3;
constexpr double kLongestSearchMs = 8000;
/// A slower plan is measured only if it promises this much more frame rate.
constexpr double kPredictedMargin = 0.02;

CostTable profile_with(Engine& engine, const Model& model, const Platform& platform,
                       const Frame& frame, bool is_random_frame, const Deadline& deadline,
                       const Progress& progress) {
  const Machine machine = platform.discover();
  progress("{}: {} on {}", model.name, counted(isize(model.operators), "operator"),
           quoted_list(names_of(machine.processors)));
  for (const std::string& warning : clock_warnings("/", cpus_in_use(machine)))
    progress("warning: {}", warning);
  for (const Port& port : model.inputs) {
    if (port.axes_text() == shape_text(frame.at(port.name).shape())) continue;
    progress("input '{}' is {}; profiling it at {}{}", port.name, port.axes_text(),
             shape_text(frame.at(port.name).shape()),
             is_random_frame ? " (see --shape and --input)" : "");
  }
  try {
    const std::unique_ptr<EnergyMeter> meter = platform.open_meter();
    CostTable table = measure_costs(
        model, engine, [&](const Model& other) { return platform.open_engine(other); }, machine,
        frame, meter.get(), deadline, progress);
    if (const std::optional<Soc> soc = platform.read_soc(); soc && !meter)
      model_energy(*soc, table);
    return table;
  } catch (const RunError& error) {
    if (!is_random_frame) throw;
    fail("{}; the frame was random, so a real one given with --input may help", error.what());
  }
}

/// The most important first. Predictions err by a few per cent, so in `auto` the uncut model on
/// each team takes part even where they put it behind.
std::vector<Entry> finalists(const Findings& planned, Mode mode) {
  const std::vector<Entry> front =
      pick(planned.front, pareto_front(figures_of(planned.front), kPredictedMargin));
  std::vector<Entry> chosen = front.empty() ? std::vector{planned.nearest.value()}
                                            : std::vector{front.front(), front.back()};
  if (const int energy = front.empty() ? kNone : front_ends(figures_of(front)).energy;
      energy != kNone)
    chosen.push_back(front[energy]);
  const CostTable& table = planned.table;
  std::vector<double> seen_ms;
  for (int p = 0; p < table.processor_count() && mode == Mode::kAuto; ++p) {
    if ((table.units[p].size() == 1 && table.processors[p].engine.is_plain()) ||
        !table.can_run_all({p}))
      continue;
    Entry team = entry_for({{uncut_lane(table.dag, p)}}, table);
    const int known = isize(seen_ms);
    if (intern(seen_ms, team.plan->predicted.latency_ms) == known)
      chosen.push_back(std::move(team));
  }
  std::ranges::copy(planned.others, std::back_inserter(chosen));
  chosen.push_back({.name = "ONNX Runtime's defaults", .baseline = "ONNX Runtime's defaults"});
  std::ranges::copy(pick(front, thin(figures_of(front), kMostFinalists)),
                    std::back_inserter(chosen));
  return chosen;
}

/// Returns whether the entry is in the benchmark now.
bool enter(Benchmark& benchmark, const Entry& entry, Findings& findings) {
  const std::string problem = benchmark.enter(entry);
  if (!problem.empty())
    findings.notes.push_back(fmt::format("dropped '{}': {}", entry.name, problem));
  return problem.empty();
}

void enter_finalists(Benchmark& benchmark, Mode mode, const Deadline& deadline,
                     Findings& findings) {
  int entered = 0;
  for (const Entry& entry : finalists(findings, mode)) {
    // Checking it and one turn take several times its latency.
    const double needed_ms = 10 * entry.figures().latency_ms;
    // Replicas nearly always have the best frame rate, whatever a noisy profile predicts.
    if (entered >= 2 && !entry.is_replicas() && needed_ms >= deadline.remaining_ms()) {
      intern(findings.notes, std::string("the time limit left some plans or baselines unmeasured"));
    } else if (enter(benchmark, entry, findings)) {
      ++entered;
    }
  }
}

}  // namespace

CostTable profile(const Model& model, const Platform& platform, const Path& input,
                  const Deadline& deadline, const Progress& progress) {
  const std::unique_ptr<Engine> engine = platform.open_engine(model);
  engine->check();
  return profile_with(*engine, model, platform, sample_frames(model, input, {}, 1, 1).front(),
                      input.empty(), deadline, progress);
}

CostTable profile_modelled(const Model& model, const Platform& platform, const Path& input) {
  const Soc soc = platform.read_soc().value();
  return model_costs(model, *platform.open_engine(model), soc,
                     sample_frames(model, input, {}, 1, 1).front());
}

Findings tune(const Model& model, const Tuning& options) {
  const Progress& progress = options.search.progress;
  const Deadline deadline = options.search.deadline.share(0.95);
  const std::optional<Soc> soc = options.platform.read_soc();
  if (options.search.limits.max_power_w < kInfinity && !options.platform.open_meter() &&
      !(soc && soc->active_w.front())) {
    refuse(
        "--max-power needs energies, from a sensor, --power-command or a SoC file with active_w");
  }
  const std::unique_ptr<Engine> engine = options.platform.open_engine(model);
  engine->check();
  const std::vector<Frame> frames =
      sample_frames(model, options.input, {}, kMostFrames, kRandomFrames);
  CostTable table = profile_with(*engine, model, options.platform, frames.front(),
                                 options.input.empty(), deadline.share(0.25), progress);
  SearchOptions search = options.search;
  search.deadline = deadline.share(0.1).within_ms(kLongestSearchMs);
  // The same share of the nominal limit: a tenth of what is left if profiling takes all of its own.
  search.time_limit_s = std::min(0.07 * options.search.time_limit_s, kLongestSearchMs / 1000.0);
  Findings findings = find_plans(std::move(table), search);

  findings.model_file = model.name;
  const Platform& platform = options.platform;
  if (!platform.ort_library.empty()) findings.flags = {"--ort-library", platform.ort_library};
  if (std::ranges::any_of(findings.table.processors, [](auto& p) { return p.engine.needs_soc; })) {
    findings.flags.insert(findings.flags.end(), {"--soc", platform.soc});
  }

  std::optional<Reference> reference;
  std::optional<Benchmark> benchmark;
  try {
    reference.emplace(model, *engine, frames, options.tolerance);
    benchmark.emplace(model, *engine, findings.table, frames, *reference, progress);
    enter_finalists(*benchmark, search.mode, deadline.share(0.5), findings);
    if (search.mode == Mode::kAuto && !findings.front.empty()) {
      // With fewer frames than this left to measure, the choice would follow the noise.
      constexpr int kFramesToChoose = 100;
      const double spare_ms =
          deadline.remaining_ms() - kFramesToChoose * findings.front.front().figures().latency_ms;
      const Deadline for_loop =
          deadline.share(0.6).within_ms(std::max(spare_ms, 0.3 * deadline.remaining_ms()));
      std::ranges::move(
          improve_latency(*benchmark, findings.table, findings.front.front().plan.value(),
                          search.mapper, for_loop, progress),
          std::back_inserter(findings.notes));
    }
    benchmark->measure(deadline);
    throw_if_interrupted();
  } catch (const Interrupted&) {
    if (!benchmark || benchmark->results().size() < 2) {
      findings.notes.emplace_back(
          "interrupted: these plans are not measured; check one with `parapipe verify`");
      return findings;
    }
    findings.notes.emplace_back("interrupted: these are the best plans measured so far");
  }
  // The closed loop has corrected the table since these were predicted.
  std::vector<Entry> measured = benchmark->results();
  for (Entry& entry : measured) {
    if (entry.plan) entry.plan->predicted = predict(findings.table, *entry.plan);
  }
  if (search.mode == Mode::kAuto) {
    findings.bounds =
        lower_bounds(findings.table, options.search.deadline.share(0.2), /*with_splits=*/true);
  }
  choose_by_measurement(std::move(measured), options.search, findings);
  return findings;
}

}  // namespace parapipe
