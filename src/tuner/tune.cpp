#include "tuner/tune.h"

#include "base/dtype.h"
#include "base/text.h"
#include "onnx/sample_frames.h"
#include "platform/clocks.h"
#include "schedule/simulate.h"
#include "tuner/choice.h"
#include "tuner/closed_loop.h"
#include "tuner/finalists.h"
#include "tuner/planning.h"
#include "tuner/profile/energy.h"
#include "tuner/profile/measured.h"
#include "tuner/profile/modelled.h"

namespace parapipe {
namespace {

/// How many of the user's frames are used for checking and timing, or else how many random ones.
constexpr int kMostFrames = 8;
constexpr int kRandomFrames = 3;

/// The search gets little of the time, because measuring its plans matters more than polishing
/// them.
constexpr double kLongestSearchMs = 8000;

/// A compiler for profiling and tuning. Throws InputError if the model cannot be loaded.
Compiler checked_compiler(const Model& model, const Platform& platform) {
  Compiler compiler = platform.compiler_for(model);
  compiler.expect_many_plans();
  compiler.inspector().check();
  return compiler;
}

void report_setting(const Model& model, const Machine& machine, const Frame& frame,
                    bool is_random_frame, const Progress& progress) {
  progress("{}: {} on {}", model.name, counted(isize(model.operators), "operator"),
           quoted_list(names_of(machine.processors)));
  for (const std::string& warning : clock_warnings("/", cpus_in_use(machine))) {
    progress("warning: {}", warning);
  }

  for (const Port& port : model.inputs) {
    const std::string profiled = shape_text(frame.at(port.name).shape());
    if (port.axes_text() == profiled) continue;
    progress("input '{}' is {}; profiling it at {}{}", port.name, port.axes_text(), profiled,
             is_random_frame ? " (see --shape and --input)" : "");
  }
}

CostTable profile_with(Compiler& compiler, const Platform& platform, const Frame& frame,
                       bool is_random_frame, const Deadline& deadline, const Progress& progress) {
  const Machine machine = platform.discover();
  report_setting(compiler.model(), machine, frame, is_random_frame, progress);

  try {
    const std::unique_ptr<EnergyMeter> meter = platform.open_meter();
    CostTable table = measure_costs(compiler, machine, frame, meter.get(), deadline, progress);
    if (const std::optional<Soc> soc = platform.read_soc(); soc && !meter)
      model_energy(*soc, table);
    return table;
  } catch (const RunError& error) {
    if (!is_random_frame) throw;
    fail("{}; the frame was random, so a real one given with --input may help", error.what());
  }
}

/// Refuses a limit on power now, rather than after profiling, if there will be no energies.
void require_energies_if_limited(const Tuning& options) {
  const std::optional<Soc> soc = options.platform.read_soc();
  if (options.search.limits.max_power_w == kInfinity) return;
  if (options.platform.open_meter() || (soc && soc->active_w.front())) return;
  refuse("--max-power needs energies, from a sensor, --power-command or a SoC file with active_w");
}

/// The flags that `run` will need for plans of this table.
std::vector<std::string> flags_to_run(const CostTable& table, const Platform& platform) {
  std::vector<std::string> flags;
  if (!platform.ort_library.empty()) flags = {"--ort-library", platform.ort_library};
  if (std::ranges::any_of(table.processors, [](auto& p) { return p.engine.needs_soc; })) {
    flags.insert(flags.end(), {"--soc", platform.soc});
  }
  return flags;
}

/// Enters the finalists, looks for quicker lanes, and measures them all until the deadline.
void run_benchmark(Benchmark& benchmark, const SearchOptions& search, const Deadline& deadline,
                   TuneResult& result) {
  enter_finalists(benchmark, search.mode, deadline.share(0.5), result);

  if (search.mode == Mode::kAuto && !result.front.empty()) {
    // With fewer frames than this left to measure, the choice would follow the noise.
    constexpr int kFramesToChoose = 100;
    const ScoredPlan& quickest = result.front.front();
    const double spare_ms =
        deadline.remaining_ms() - kFramesToChoose * quickest.figures().latency_ms;
    const Deadline for_loop =
        deadline.share(0.6).within_ms(std::max(spare_ms, 0.3 * deadline.remaining_ms()));

    std::ranges::move(improve_latency(benchmark, result.table, *quickest.plan, search, for_loop),
                      std::back_inserter(result.notes));
  }

  benchmark.measure(deadline);
  throw_if_interrupted();
}

}  // namespace

CostTable profile(const Model& model, const Platform& platform, const Path& input,
                  const Deadline& deadline, const Progress& progress) {
  Compiler compiler = checked_compiler(model, platform);
  return profile_with(compiler, platform, sample_frames(model, input, {}, 1, 1).front(),
                      input.empty(), deadline, progress);
}

CostTable profile_modelled(const Model& model, const Platform& platform, const Path& input) {
  const Soc soc = platform.read_soc().value();
  Compiler compiler = platform.compiler_for(model);
  return model_costs(compiler, soc, sample_frames(model, input, {}, 1, 1).front());
}

// Profiling gets a quarter of the time, and the search a tenth of what is then left. The benchmark
// has the rest, apart from a twentieth of the whole that is kept for writing the results.
TuneResult tune(const Model& model, const Tuning& options) {
  const Progress& progress = options.search.progress;
  const Deadline deadline = options.search.deadline.share(0.95);
  require_energies_if_limited(options);

  Compiler compiler = checked_compiler(model, options.platform);
  const std::vector<Frame> frames =
      sample_frames(model, options.input, {}, kMostFrames, kRandomFrames);
  CostTable table = profile_with(compiler, options.platform, frames.front(), options.input.empty(),
                                 deadline.share(0.25), progress);

  // The search's budget of work comes from the nominal limit, of which it has about 7%.
  SearchOptions search = options.search;
  search.deadline = deadline.share(0.1).within_ms(kLongestSearchMs);
  search.time_limit_s = std::min(0.07 * options.search.time_limit_s, kLongestSearchMs / 1000);
  TuneResult result = find_plans(std::move(table), search);
  result.model_file = model.name;
  result.flags = flags_to_run(result.table, options.platform);

  std::optional<Reference> reference;
  std::optional<Benchmark> benchmark;
  try {
    reference.emplace(compiler, frames, options.tolerance);
    benchmark.emplace(compiler, result.table, frames, *reference, progress);
    run_benchmark(*benchmark, search, deadline, result);
  } catch (const Interrupted&) {
    if (!benchmark || benchmark->results().size() < 2) {
      result.notes.emplace_back(
          "interrupted: these plans are not measured; check one with `parapipe verify`");
      return analyse(std::move(result));
    }
    result.notes.emplace_back("interrupted: these are the best plans measured so far");
  }

  // The closed loop has corrected the table since these were predicted.
  std::vector<ScoredPlan> measured = benchmark->results();
  for (ScoredPlan& entry : measured) {
    if (entry.plan) entry.plan->predicted = predict(result.table, *entry.plan);
  }
  if (search.mode == Mode::kAuto) {
    result.bounds =
        lower_bounds(result.table, options.search.deadline.share(0.2), /*with_splits=*/true);
  }
  choose_by_measurement(std::move(measured), options.search, result);
  return analyse(std::move(result));
}

}  // namespace parapipe
