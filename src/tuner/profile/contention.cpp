// A lane runs one frame alone, and then one while every other core runs a replica of the model. The
// two take turns many times, and only neighbouring frames are compared, so that the machine's drift
// cancels. Each core has a pressure of 1, which fixes the scale of the sensitivities.
#include "tuner/profile/contention.h"

#include "base/stats.h"
#include "runtime/measure.h"
#include "schedule/cost_model.h"
#include "schedule/simulate.h"

namespace parapipe {
namespace {

constexpr int kFewestPairs = 3;
constexpr int kMostPairs = 30;
constexpr int kContentionDigits = 3;

ProfilingTime share_of(const ProfilingTime& time, double fraction) {
  return {time.target.share(fraction), time.latest.share(fraction)};
}

/// One frame of each lane, as the tasks of one processor have seen it.
struct FrameInCompany {
  double ms = 0;
  /// The mean number of other lanes that were at work meanwhile.
  double company = 0;
};

FrameInCompany seen_by(int processor, const Plan& plan, const std::vector<TaskRun>& runs) {
  FrameInCompany seen{.ms = std::numeric_limits<double>::min()};
  for (const TaskRun& run : runs) {
    if (plan.lanes[run.lane].tasks[run.task].processor != processor) continue;
    seen.ms += run.end_ms - run.start_ms;
    for (const TaskRun& other : runs) {
      const double overlap_ms =
          std::min(run.end_ms, other.end_ms) - std::max(run.start_ms, other.start_ms);
      if (other.lane != run.lane) seen.company += std::max(0.0, overlap_ms);
    }
  }
  seen.company /= seen.ms;
  return seen;
}

/// The cores come first among the processors, each with the engine that runs everything.
bool is_plain_core(const Workbench& bench, const CostTable& table, int p) {
  return p < isize(cpus_in_use(bench.machine)) && table.can_run_all({p});
}

/// A replica on each core that the lane neither computes on nor drives from.
std::vector<Lane> crowd_around(const Workbench& bench, const CostTable& table, const Lane& lane) {
  UnitSet taken = units_of(lane, table);
  for (const int p : processors_of(lane.tasks)) {
    if (table.drivers[p] != kNone) taken.set(table.drivers[p]);
  }

  std::vector<Lane> crowd;
  for (int p = 0; is_plain_core(bench, table, p); ++p) {
    if ((table.unit_sets[p] & taken).none()) crowd.push_back(uncut_lane(table.dag, p));
  }
  return crowd;
}

/// The fraction by which the processor's tasks take longer for each further lane that is at work in
/// `more` than in `fewer`. It is absent if that could not be measured.
std::optional<double> slowing_by_each(const Workbench& bench, const CostTable& table, int processor,
                                      const Plan& fewer, const Plan& more,
                                      const ProfilingTime& time) {
  const double pair_ms = predict(table, fewer).latency_ms + predict(table, more).latency_ms;
  const double loading_ms = bench.plans.ms_to_load(fewer) + bench.plans.ms_to_load(more);
  if (!bench.plans.fits(more) ||
      loading_ms + (1 + kFewestPairs) * pair_ms > time.latest.remaining_ms()) {
    return std::nullopt;
  }

  const auto run_a_frame = [&](const Plan& plan) {
    std::vector<TaskRun> runs;
    measure_one_frame(bench.plans.load(table, plan), bench.frames.front(), &runs);
    return seen_by(processor, plan, runs);
  };
  run_a_frame(more);
  run_a_frame(fewer);
  if (!bench.plans.is_loaded(more)) return std::nullopt;

  // A frame that is over before the others have woken says nothing of them.
  constexpr double kLeastCompany = 0.2;
  std::vector<double> slowings;
  for (int pair = 0; pair < kMostPairs; ++pair) {
    if (pair >= kFewestPairs && pair_ms > time.target.remaining_ms()) break;
    const FrameInCompany quiet = run_a_frame(fewer);
    const FrameInCompany busy = run_a_frame(more);
    const double company = busy.company - quiet.company;
    if (company > kLeastCompany) slowings.push_back((busy.ms / quiet.ms - 1) / company);
  }
  if (isize(slowings) < kFewestPairs) return std::nullopt;
  return std::max(0.0, median(slowings));
}

/// By unit: the sensitivity of each core. One that was not measured has the mean of the others.
std::vector<double> sensitivities_of_cores(const std::map<int, double>& measured,
                                           const Workbench& bench, const CostTable& table) {
  double mean = 0;
  for (const auto& [p, value] : measured) mean += value / isize(measured);

  std::vector<double> by_unit(table.unit_count(), mean);
  for (int p = 0; is_plain_core(bench, table, p); ++p) {
    const auto own = measured.find(bench.machine.twin[p]);
    if (own != measured.end()) by_unit[table.units[p].front()] = own->second;
  }
  return by_unit;
}

void measure_cores(const Workbench& bench, const std::map<int, Lane>& lanes,
                   const ProfilingTime& time, CostTable& table) {
  std::vector<int> cores;
  for (const auto& [p, lane] : lanes) {
    if (is_plain_core(bench, table, p)) cores.push_back(p);
  }

  // With every core at work in the one plan, each kind of core needs only its own beside it.
  Plan all;
  std::vector<int> all_cores;
  for (int p = 0; is_plain_core(bench, table, p); ++p) {
    all.lanes.push_back(uncut_lane(table.dag, p));
    all_cores.push_back(p);
  }
  if (all.lanes.size() < 2) return;

  std::map<int, double> measured;
  for (int left = isize(cores); const int p : cores) {
    const auto slowing =
        slowing_by_each(bench, table, p, {{lanes.at(p)}}, all, share_of(time, 1.0 / left--));
    if (!slowing) {
      bench.progress("the contention of {} could not be measured in the time and memory allowed",
                     table.processors[p].name);
      continue;
    }
    measured[p] = believable_sensitivity(table, all_cores, *slowing);
    bench.progress("each other busy core slows {} by {:.1f}%", table.processors[p].name,
                   100 * measured[p]);
  }

  const std::vector<double> by_unit = sensitivities_of_cores(measured, bench, table);
  for (int p = 0; p < table.processor_count(); ++p) {
    if (is_accelerator(table.processors[p])) continue;
    double mean = 0;
    for (const int unit : table.units[p]) mean += by_unit[unit] / isize(table.units[p]);
    table.processors[p].contention.sensitivity = rounded(mean, kContentionDigits);
  }
}

/// Its pressure is how much it slows a core, in multiples of how much another core does.
Contention measure_accelerator(const Workbench& bench, const CostTable& table, int p,
                               const Lane& lane, const ProfilingTime& time) {
  constexpr double kMostPressure = 10;
  const Plan crowd{crowd_around(bench, table, lane)};
  if (crowd.lanes.empty()) return {};
  Plan together = crowd;
  together.lanes.insert(together.lanes.begin(), lane);

  Contention found;
  const auto own = slowing_by_each(bench, table, p, {{lane}}, together, share_of(time, 0.5));
  found.sensitivity = rounded(own.value_or(0), kContentionDigits);

  const int core = crowd.lanes.front().tasks.front().processor;
  if (sensitivity(table, core) == 0) return found;
  if (const auto of_core = slowing_by_each(bench, table, core, crowd, together, time)) {
    const double among_cores = contention_factor(sensitivity(table, core), isize(crowd.lanes) - 1);
    const double pressure = *of_core * among_cores / sensitivity(table, core);
    found.pressure = rounded(std::min(pressure, kMostPressure), kContentionDigits);
  }
  return found;
}

}  // namespace

double believable_sensitivity(const CostTable& table, const std::vector<int>& cores,
                              double measured) {
  // Replicas fill a shared cache sooner than a team does, so they may lose somewhat more.
  constexpr double kMostTimesTheLoss = 2;
  constexpr double kMostBeyondThat = 0.1;

  UnitSet all_units;
  double frames_per_ms = 0;
  for (const int core : cores) {
    all_units |= table.unit_sets[core];
    frames_per_ms += 1 / uncut_duration_ms(table, core);
  }
  double team_ms = kInfinity;
  for (int p = 0; p < table.processor_count(); ++p) {
    const bool has_their_engine =
        table.processors[p].engine == table.processors[cores.front()].engine;
    if (has_their_engine && table.unit_sets[p] == all_units)
      team_ms = std::min(team_ms, uncut_duration_ms(table, p));
  }

  const double loss = std::max(0.0, team_ms * frames_per_ms - 1);
  const int others = isize(cores) - 1;
  return measured * others > kMostTimesTheLoss * loss + kMostBeyondThat ? loss / others : measured;
}

void measure_contention(const Workbench& bench, const std::map<int, Lane>& lanes,
                        const ProfilingTime& time, CostTable& table) {
  std::vector<int> accelerators;
  for (const auto& [p, lane] : lanes) {
    if (is_accelerator(table.processors[p])) accelerators.push_back(p);
  }

  measure_cores(bench, lanes, share_of(time, 1.0 / (1 + isize(accelerators))), table);
  for (int left = isize(accelerators); const int timed : accelerators) {
    const Contention found =
        measure_accelerator(bench, table, timed, lanes.at(timed), share_of(time, 1.0 / left--));
    for (int p = 0; p < table.processor_count(); ++p) {
      if (bench.machine.twin[p] == timed) table.processors[p].contention = found;
    }
  }
}

}  // namespace parapipe
