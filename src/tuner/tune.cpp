#include "tuner/tune.h"

#include "formats/exclusion.h"
#include "frames/sample_frames.h"
#include "planner/fallback.h"
#include "platform/clock_control.h"
#include "schedule/simulate.h"
#include "tuner/budget.h"
#include "tuner/choice.h"
#include "tuner/closed_loop.h"
#include "tuner/correction.h"
#include "tuner/device_errors.h"
#include "tuner/few_pieces.h"
#include "tuner/finalists.h"
#include "tuner/half_precision.h"
#include "tuner/planning.h"
#include "tuner/preparation.h"
#include "tuner/profile/energy.h"
#include "tuner/profile/measured.h"
#include "tuner/profile/modelled.h"
#include "tuner/profile/uncut_timing.h"

namespace parapipe {
namespace {

/// How many of the user's frames are used for checking and timing.
constexpr int kMostFrames = 8;

/// The search gets little of the time, because measuring its plans matters more than polishing
/// them.
constexpr double kLongestSearchMs = 8000;

/// The end of the time that is left for measuring, once that for writing the results is set aside.
Deadline end_of_measuring(const Deadline& deadline, const Footprint& footprint) {
  return Deadline::in_ms(0.96 * deadline.remaining_ms() - writing_ms(footprint));
}

/// Says so if the steps that cannot be left out will overrun the limit. Otherwise it is empty.
std::string lack_of_time(const Footprint& footprint, double least_ms, const Deadline& deadline) {
  const double left_ms = deadline.remaining_ms();
  if (least_ms + writing_ms(footprint) <= left_ms) return "";
  return fmt::format(
      "the time limit is too short for this model, which takes {:.2g} s to load and {:.2g} s for a "
      "frame: the least that can be done needs about {:.0f} s more, and {:.1f} s are left",
      footprint.load_ms / 1000, footprint.frame_ms / 1000,
      std::ceil((least_ms + writing_ms(footprint)) / 1000), left_ms / 1000);
}

MeasuredCosts profile_with(const Workbench& bench, const Platform& platform,
                           const ProfilingTime& time) {
  const std::unique_ptr<EnergyMeter> meter = platform.open_meter();
  MeasuredCosts costs = measure_costs(bench, meter.get(), time);
  if (const std::optional<Soc> soc = platform.read_soc(); soc && !meter) {
    model_energy(*soc, costs.table);
  }
  costs.table.clocks = find_clock_domains(clocks_root(), costs.table.processors);
  return costs;
}

/// Of the time beyond what must be done, profiling aims for a fifth. It may take most, since a
/// processor that it leaves out is lost to every plan.
ProfilingTime time_for_profiling(const Workbench& bench, const Deadline& deadline) {
  const Footprint& footprint = bench.plans.footprint();
  const double least_ms = least_profiling_ms(footprint, bench.machine);
  const double spare_ms =
      deadline.remaining_ms() - least_ms - least_benchmark_ms(footprint, bench.machine);
  return {.target = deadline.within_ms(least_ms + std::min(spare_ms, 0.2 * spare_ms)),
          .latest = deadline.within_ms(least_ms + std::min(spare_ms, 0.7 * spare_ms))};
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

/// The plans of compiled pieces have shapes that only `auto` allows.
std::vector<ScoredPlan> plans_quick_to_compile(const Workbench& bench,
                                               const std::map<int, Lane>& compiled_lanes,
                                               const SearchOptions& search,
                                               const Deadline& deadline, const TuneResult& result) {
  if (compiled_lanes.empty()) return {};
  std::vector<ScoredPlan> plans;
  if (search.mode == Mode::kAuto) plans = plans_of_compiled_pieces(result, compiled_lanes);
  std::ranges::move(plans_of_few_pieces(bench, result, search, deadline),
                    std::back_inserter(plans));
  return plans;
}

void look_for_quicker_lanes(const Workbench& bench, Benchmark& benchmark,
                            const SearchOptions& search, const Deadline& deadline,
                            TuneResult& result) {
  if (search.mode != Mode::kAuto || result.front.empty()) return;

  // With fewer frames than this left to measure, the choice would follow the noise.
  constexpr int kFramesToChoose = 100;
  const ScoredPlan& quickest = result.front.front();
  const double spare_ms = deadline.remaining_ms() - kFramesToChoose * quickest.figures().latency_ms;

  // A device compiles the pieces of each lane that the loop tries, so it then needs longer.
  const double share = has_border_costs(result.table) ? 0.6 : 0.5;
  const Deadline for_loop =
      deadline.share(share).within_ms(std::max(spare_ms, 0.3 * deadline.remaining_ms()));

  std::ranges::move(
      improve_latency(bench, benchmark, result.table, *quickest.plan, search, for_loop),
      std::back_inserter(result.notes));
}

void add_gain_of_half(const Workbench& bench, const Benchmark& benchmark,
                      const Reference& reference, const Deadline& deadline, TuneResult& result) {
  std::vector<ScoredPlan> measured = benchmark.results();
  std::erase_if(measured, [](const ScoredPlan& entry) { return !entry.plan; });
  if (measured.empty()) return;

  const Plan& quickest = measured[front_ends(figures_of(measured)).latency].plan.value();
  result.notes.push_back(gain_of_half(bench, reference, result.table, quickest, deadline));
}

/// Adds what the benchmark has seen of the machine to what profiling saw, and the warnings.
void record_conditions(Conditions conditions, const Benchmark& benchmark, TuneResult& result) {
  conditions.while_measuring = benchmark.log().total_lost();
  conditions.discarded_trials = benchmark.log().discarded_count();
  std::ranges::move(conditions.warnings(), std::back_inserter(result.notes));
  result.conditions = conditions;
}

}  // namespace

CostTable profile(const Model& model, const Platform& platform, const GivenFrames& input,
                  const Deadline& deadline, const Progress& progress) {
  Preparation preparation(model, platform, input, 1, deadline, progress);
  const Workbench bench = preparation.workbench();
  bench.plans.unload(std::nullopt);

  const Footprint& footprint = bench.plans.footprint();
  const std::string lack =
      lack_of_time(footprint, least_profiling_ms(footprint, bench.machine), deadline);
  if (!lack.empty()) progress("warning: {}", lack);

  const Deadline latest = end_of_measuring(deadline, footprint);
  MeasuredCosts costs =
      profile_with(bench, platform, {latest.share(0.9), latest, /*needs_all_engines=*/true});
  for (const std::string& note : costs.notes) progress("warning: {}", note);
  for (const std::string& warning : costs.conditions.warnings()) progress("warning: {}", warning);
  withdraw_excluded(platform.selection.excluded, costs.table);
  return std::move(costs.table);
}

CostTable profile_modelled(const Model& model, const Platform& platform, const GivenFrames& input) {
  const Soc soc = platform.read_soc().value();
  Compiler compiler = platform.compiler_for(model);
  require_known_names(platform.selection.excluded, soc.processors, platform.backends().names());
  CostTable table = model_costs(compiler, soc, sample_frames(model, input, {}, 1, 1).front());

  std::vector<std::string> unwanted = platform.selection.excluded;
  for (const Processor& processor : table.processors) {
    const bool is_half = processor.engine.precision != Precision::kExact;
    if (is_half && !platform.selection.allows_half) unwanted.push_back(processor.name);
  }
  withdraw_excluded(unwanted, table);
  return table;
}

void require_energies_if_limited(const Tuning& options) {
  const std::optional<Soc> soc = options.platform.read_soc();
  if (options.search.limits.max_power_w == kInfinity) return;
  if (options.platform.open_meter() || (soc && soc->active_w.front())) return;
  refuse("--max-power needs energies, from a sensor, --power-command or a SoC file with active_w");
}

// The search gets a tenth of the time that profiling leaves, and the benchmark has the rest.
TuneResult tune(const Model& model, const Tuning& options) {
  const Progress& progress = options.search.progress;
  require_energies_if_limited(options);

  Preparation preparation(model, options.platform, options.input, kMostFrames,
                          options.search.deadline, progress);
  const Workbench bench = preparation.workbench();
  const Footprint& footprint = bench.plans.footprint();
  const double least_benchmark = least_benchmark_ms(footprint, bench.machine);
  const std::string lack =
      lack_of_time(footprint, least_profiling_ms(footprint, bench.machine) + least_benchmark,
                   options.search.deadline);
  if (!lack.empty()) progress("warning: {}", lack);
  const Deadline deadline = end_of_measuring(options.search.deadline, footprint);

  // The defaults are loaded now, and may have to make room later.
  TuneResult result;
  const Reference reference(bench.compiler, bench.frames, options.tolerance,
                            options.platform.selection.allows_half);
  Benchmark benchmark(bench, result.table, reference);
  enter_defaults(benchmark, deadline);

  MeasuredCosts costs = profile_with(bench, options.platform, time_for_profiling(bench, deadline));
  std::ranges::move(
      keep_sensitive_operators_exact(bench, reference, deadline.share(0.25), costs.table),
      std::back_inserter(costs.notes));
  std::ranges::move(withdraw_inexact_devices(bench, reference, costs.compiled_lanes, costs.table),
                    std::back_inserter(costs.notes));
  withdraw_excluded(options.platform.selection.excluded, costs.table);

  // The search's budget of work comes from the nominal limit, of which it has about 7%. With
  // accelerators there is much more to choose.
  const double factor = has_working_accelerator(costs.table) ? 2 : 1;
  SearchOptions search = options.search;
  search.settings.use.clocks = false;  // its plans are measured, at the clocks that the machine has
  search.deadline = deadline.share(factor * 0.1).within_ms(factor * kLongestSearchMs);
  search.time_limit_s =
      factor * std::min(0.07 * options.search.time_limit_s, kLongestSearchMs / 1000);
  result = find_plans(std::move(costs.table), search);
  result.model_file = model.name;
  result.flags = flags_to_run(result.table, options.platform);
  if (!lack.empty()) result.notes.push_back(lack);
  if (const std::string unseen = reference.blind_spots().text(); !unseen.empty()) {
    result.notes.push_back("in checking the plans' outputs, " + unseen);
  }
  std::ranges::move(costs.notes, std::back_inserter(result.notes));

  bool has_finalists = false;
  try {
    throw_if_interrupted();
    const std::vector<ScoredPlan> quick_to_compile =
        plans_quick_to_compile(bench, costs.compiled_lanes, search, deadline, result);
    enter_finalists(benchmark, search, quick_to_compile, deadline, result);

    // The paper's modes offer only what their search has proposed.
    if (search.mode != Mode::kAuto)
      std::ranges::copy(quick_to_compile, std::back_inserter(result.front));
    has_finalists = true;
    look_for_quicker_lanes(bench, benchmark, search, deadline, result);

    // A little time is kept to see whether the machine is still as fast as it was at the start.
    Conditions& conditions = costs.conditions;
    const bool tries_half = !bench.machine.half_processors.empty();
    benchmark.measure(deadline.share(tries_half ? 0.8 : 0.94), search.limits);
    if (tries_half) add_gain_of_half(bench, benchmark, reference, deadline.share(0.7), result);
    const double late_ms =
        time_uncut_again(bench, result.table, costs.fastest_core, conditions.early_ms, deadline);
    if (late_ms > 0 && !conditions.has_drifted()) conditions.late_ms = late_ms;
    throw_if_interrupted();
  } catch (const Interrupted&) {
    if (!has_finalists) {
      result.notes.emplace_back(
          "interrupted: these plans are not measured; check one with `parapipe verify`");
      return analyse(std::move(result));
    }
    result.notes.emplace_back("interrupted: these are the best plans measured so far");
  } catch (const RunError& error) {
    // A device may fail once in a while, and that should not cost the user all the other plans.
    if (!has_finalists || costs.compiled_lanes.empty()) throw;
    result.notes.push_back(
        fmt::format("measuring ended early, so these are the best plans so far: {}", error.what()));
  }

  std::vector<ScoredPlan> measured = benchmark.results();
  result.table = corrected_by_plans(result.table, measured, options.search.deadline.share(0.3));
  const int candidate_count = isize(measured);
  for (ScoredPlan& entry : measured) {
    if (!entry.plan) continue;
    entry.plan->predicted = predict(result.table, *entry.plan);
    add_energy_at_rate(search.limits.min_fps, entry.plan->predicted);
  }
  if (search.mode == Mode::kAuto) {
    result.bounds =
        lower_bounds(result.table, options.search.deadline.share(0.2), /*with_splits=*/true);
  }
  choose_by_measurement(std::move(measured), options.search, result);
  if (bench.plans.evictions() > 2 * candidate_count) {
    result.notes.emplace_back(
        "the plans had to take turns in memory, which left less time to measure them; "
        "PARAPIPE_TUNE_MB can give tune more, up to what is available");
  }
  record_conditions(costs.conditions, benchmark, result);
  result = analyse(std::move(result));

  const bool is_to_order = search.limits.any() || search.mode != Mode::kAuto ||
                           !options.platform.selection.excluded.empty();
  result.gain = gain_over_defaults(result.front, result.others, is_to_order);
  return result;
}

}  // namespace parapipe
