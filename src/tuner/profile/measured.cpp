#include "tuner/profile/measured.h"

#include <set>

#include "base/stats.h"
#include "base/text.h"
#include "onnx/divide.h"
#include "tuner/budget.h"
#include "tuner/profile/contention.h"
#include "tuner/profile/driver_time.h"
#include "tuner/profile/empty_table.h"
#include "tuner/profile/energy.h"
#include "tuner/profile/overheads.h"
#include "tuner/profile/slow_timing.h"
#include "tuner/profile/task_timing.h"
#include "tuner/profile/uncut_timing.h"

namespace parapipe {
namespace {

constexpr int kMeasuredDigits = 5;
constexpr double kLongestProfileMs = 2000;
constexpr int kFirstCore = 0;
constexpr double kShareForContention = 0.15;

/// The table with all that is known before anything is timed.
MeasuredCosts describe_model(const Workbench& bench, const Deadline& latest) {
  const Model& model = bench.compiler.model();
  const Frame& frame = bench.frames.front();
  const Footprint& footprint = bench.plans.footprint();
  bench.plans.make_room(footprint.loaded_mb + footprint.running_mb);

  std::set<std::string> tensors;
  for (const TensorEdge& edge : model.edges) tensors.insert(edge.tensor);
  const auto types = bench.compiler.inspector().probe({tensors.begin(), tensors.end()}, frame);

  int channel_block = 0;
  for (int p = 0; p < isize(bench.machine.processors); ++p) {
    if (!bench.machine.abilities[p].takes_layers) continue;
    channel_block =
        std::max(channel_block, bench.compiler.channel_block(bench.machine.processors[p].engine));
  }

  CostTable table = empty_table(model, types, bench.machine.processors, frame, channel_block);
  table.origin.source = "measured";
  table.origin.cpu = bench.machine.topology.name;
  table.name = fmt::format("{} on {}", table.origin.model_name, bench.machine.topology.name);

  // Splits need the size of every tensor, which takes three loads that each ask for all tensors,
  // and a run of the model with no optimisation.
  constexpr double kOperatorsThatDoubleALoad = 3000;
  const int count = table.operator_count();
  const double load_ms = footprint.load_ms * (1 + count / kOperatorsThatDoubleALoad);
  const double spare_ms = latest.remaining_ms() - least_profiling_ms(footprint, bench.machine);
  const bool has_time =
      can_afford(3 * load_ms + 2 * footprint.core_frame_ms, Deadline::in_ms(spare_ms));
  if (!has_time && count <= kMostInspectedNodes) {
    return {std::move(table), {"the time limit was too short to see which operators can be split"}};
  }
  table.divides = find_divisions(model, *bench.compiler.fixed_types());
  return {std::move(table)};
}

/// One try at filling in a table's costs.
class CostMeter {
 public:
  CostMeter(const Workbench& bench, MeasuredCosts described, const ProfilingTime& time)
      : bench_(bench),
        footprint_(bench.plans.footprint()),
        latest_(time.latest),
        needs_all_engines_(time.needs_all_engines),
        profiler_fits_(bench.plans.profiler_fits()),
        costs_(std::move(described)),
        table_(costs_.table) {}

  MeasuredCosts measure(EnergyMeter* meter, const Deadline& deadline) && {
    costs_.conditions.while_profiling = bench_.watch.during([&] {
      const Deadline for_times = deadline.share(meter == nullptr ? 1 : 0.7);
      const double for_contention_ms = kShareForContention * for_times.remaining_ms();
      measure_times(for_times.share(1 - kShareForContention));

      bench_.progress("running the processors together");
      const Deadline latest = latest_.share(0.4);
      measure_contention(bench_, busy_lanes_, {latest.within_ms(for_contention_ms), latest},
                         table_);
      if (meter == nullptr) return;
      bench_.progress("measuring power with {}", meter->name());
      measure_energy(bench_, busy_lanes_, *meter, deadline, table_);
    });

    Conditions& conditions = costs_.conditions;
    conditions.late_ms = time_uncut_again(bench_, table_, costs_.fastest_core, conditions.early_ms,
                                          latest_.share(0.25));
    note_shortcuts();
    hold_spinning_drivers();
    return std::move(costs_);
  }

 private:
  // Only one of each set of twins is timed. A processor that runs everything can run the uncut
  // model under its engine's profiler. The others are timed task by task, which takes longer.
  void measure_times(const Deadline& deadline) {
    const Machine& machine = bench_.machine;
    std::vector<int> uncut;
    std::vector<int> slow_devices;
    for (const int twin : machine.twin) {
      const Abilities& abilities = machine.abilities[twin];
      std::vector<int>& others = abilities.compiles_slowly ? slow_devices : task_by_task_;
      intern(abilities.runs_everything ? uncut : others, twin);
    }
    // The engines that take layers compile in the least time, so they go first.
    std::ranges::stable_partition(task_by_task_,
                                  [&](int p) { return machine.abilities[p].takes_layers; });
    std::vector<int> skipped = task_by_task_;
    std::erase_if(skipped, [&](int p) { return may_time_as_tasks(p); });
    const Deadline for_uncut =
        deadline.share(isize(uncut) / (isize(uncut) + 1.5 * isize(task_by_task_)));

    for (const auto& [processor, problem] :
         measure_overheads(bench_.compiler, machine, for_uncut.share(0.15), bench_.progress, table_,
                           latest_.share(0.3), skipped)) {
      std::erase(uncut, processor);
      std::erase(task_by_task_, processor);
      if (problem.empty()) continue;
      costs_.notes.push_back(
          fmt::format("no plan uses {}, because the cost of its tasks and transfers cannot be "
                      "measured: {}",
                      table_.processors[processor].name, problem));
    }

    time_with_profilers(uncut, for_uncut);

    // A device matters more than a further engine on the cores. It seldom uses all that it is
    // offered.
    const double for_the_rest_ms = deadline.remaining_ms();
    for (int left = isize(slow_devices); const int p : slow_devices) {
      time_device(p, latest_.share(std::min(0.95, 1.3 / left--)));
    }

    const Deadline rest = slow_devices.empty() ? deadline : latest_.within_ms(for_the_rest_ms);
    for (int k = 0; k < isize(task_by_task_); ++k) {
      time_task_by_task(task_by_task_[k], rest.share(1.0 / (isize(task_by_task_) - k)));
    }
  }

  /// A device that compiles quickly is timed under any limit, as all small steps are.
  void time_device(int p, const Deadline& latest) {
    constexpr double kAlwaysAllowedMs = 1500;
    bench_.progress("timing the operators on {}", table_.processors[p].name);
    bench_.plans.make_room_for_operators_as_tasks(p);
    const TaskTimingJob job{bench_.compiler, table_, bench_.frames.front(), p, kFirstCore};
    SlowTimes times = time_slow_device(
        job, Deadline::in_ms(std::max(latest.remaining_ms(), kAlwaysAllowedMs)), bench_.progress);
    bench_.plans.forget_lowering();

    std::ranges::move(times.notes, std::back_inserter(costs_.notes));
    if (std::ranges::min(times.operators.ms) == kInfinity) return;
    costs_.compiled_lanes[p] = times.operators.busy_lane;
    record(p, std::move(times.operators));

    for (int twin = 0; twin < table_.processor_count(); ++twin) {
      if (bench_.machine.twin[twin] != p) continue;
      Processor& processor = table_.processors[twin];
      processor.task_ms = times.processor.task_ms;
      processor.border_ms_per_mb = times.processor.border_ms_per_mb;
      processor.takes_parts = times.processor.takes_parts;
      if (table_.drivers[twin] != kNone) processor.driver_cost = times.processor.driver_cost;
    }
  }

  void hold_spinning_drivers() {
    for (int p = 0; p < table_.processor_count(); ++p) {
      const Processor before = table_.processors[p];
      if (!bench_.machine.may_hold_their_driver.contains(before.name)) continue;
      if (!hold_driver_if_it_spins(p, table_)) continue;
      bench_.progress("{} keeps {} busy while it computes, and so holds that core", before.name,
                      before.driver);
    }
  }

  // The first core is profiled before any plan is loaded, since the profiler may need all the room.
  // Its proportions serve for the processors for which there is no time.
  void time_with_profilers(const std::vector<int>& processors, const Deadline& deadline) {
    const std::optional<std::vector<double>> on_first_core =
        proportions_on_first_core(deadline.share(0.5 / isize(processors)));
    ensure(on_first_core.has_value(), "the reference backend has a profiler");

    bench_.progress("timing the uncut model");
    const std::map<int, double> uncut_ms =
        time_uncut(bench_, table_, processors, deadline.share(0.55), latest_);
    for (const int p : processors) {
      if (!uncut_ms.contains(p)) left_out_.push_back(table_.processors[p].name);
    }

    int& fastest = costs_.fastest_core;
    for (int left = isize(uncut_ms); const auto& [p, ms] : uncut_ms) {
      if (table_.units[p].size() == 1 && ms < uncut_ms.at(fastest)) fastest = p;

      std::optional<std::vector<double>> times_ms = on_first_core;
      const Deadline share = deadline.share(1.0 / left--);
      const bool wants_profile = p != kFirstCore && profiler_fits_;
      if (wants_profile && can_afford(1.5 * footprint_.load_ms + 2 * ms, latest_.share(0.4))) {
        times_ms = profile_operators(p, share);
      } else if (wants_profile) {
        scaled_.push_back(table_.processors[p].name);
      }

      if (!times_ms) {
        task_by_task_.push_back(p);
        continue;
      }
      fit_to_total(*times_ms, std::max(ms - table_.processors[p].task_ms, 0.1 * ms));
      record(p, {std::move(*times_ms), uncut_lane(table_.dag, p)});
    }
    costs_.conditions.early_ms = uncut_ms.at(fastest);
  }

  // A profiler counts whole microseconds, and adds a few of its own to each operator. It says so
  // little about quicker operators that it is not worth breaking the time limit for. Its records of
  // a very large graph can also outgrow the limit on memory.
  std::optional<std::vector<double>> proportions_on_first_core(const Deadline& deadline) {
    constexpr double kTinyOperatorMs = 0.005;
    const int count = table_.operator_count();
    if (!profiler_fits_) {
      costs_.notes.emplace_back(
          "there was memory to time only the whole model, whose operators are taken to share that "
          "time equally; PARAPIPE_TUNE_MB can allow more, up to what is available");
    } else if (footprint_.frame_ms > kTinyOperatorMs * count ||
               can_afford(footprint_.load_ms, latest_)) {
      return profile_operators(kFirstCore, deadline);
    } else {
      costs_.notes.emplace_back(
          "the time limit let only the whole model be timed, whose many small operators are taken "
          "to share that time equally");
    }
    return std::vector<double>(count, 1);
  }

  std::optional<std::vector<double>> profile_operators(int p, const Deadline& deadline) {
    const Processor& processor = table_.processors[p];
    bench_.progress("timing each operator on {}", processor.name);
    return bench_.plans.time_operators(processor, bench_.frames.front(),
                                       deadline.within_ms(kLongestProfileMs));
  }

  /// Whether there is the time and the memory for it. If not, it is listed for a note.
  bool may_time_as_tasks(int p) {
    if (needs_all_engines_ && !bench_.machine.is_extra(p)) return true;

    // It is compiled for at least three times, and runs two lanes. Each operator that is a task of
    // its own takes a while to compile, however small it is.
    constexpr double kMsForEachOperator = 0.3;
    const double needed_ms = 3 * footprint_.load_ms + 4 * footprint_.core_frame_ms +
                             kMsForEachOperator * table_.operator_count();
    const std::string& name = table_.processors[p].name;
    if (!can_afford(needed_ms, bench_.machine.is_extra(p) ? latest_.share(0.5) : latest_)) {
      left_out_.push_back(name);
    } else if (bench_.machine.is_extra(p) && !bench_.plans.fits_operators_as_tasks(p)) {
      too_large_.push_back(name);
    } else {
      return true;
    }
    return false;
  }

  void time_task_by_task(int p, const Deadline& deadline) {
    if (!may_time_as_tasks(p)) return;
    const std::string& name = table_.processors[p].name;
    bench_.progress("timing the operators on {}", name);
    bench_.plans.make_room_for_operators_as_tasks(p);
    TaskTimingJob job{bench_.compiler, table_,        bench_.frames.front(), p,
                      kFirstCore,      refusals_of(p)};

    const int home = home_of(bench_.machine, p);
    const Plan yardstick{{uncut_lane(table_.dag, home)}};
    if (table_.units[home] == table_.units[p] && table_.can_run_all({home}) &&
        bench_.plans.fits_operators_as_tasks(p, /*beside_uncut_plan=*/true) &&
        can_afford(bench_.plans.ms_to_load(yardstick), deadline.share(0.3))) {
      bench_.plans.load(table_, yardstick);
      job.slowness_of_cores = [&] { return slowness_now(bench_, table_, home); };
    }
    record(p, time_as_tasks(job, deadline, bench_.progress));
    bench_.plans.forget_lowering();
  }

  /// What an engine takes depends on its device, and not on its cores or its precision.
  const std::vector<std::string>* refusals_of(int p) {
    if (!bench_.machine.abilities[p].takes_layers) return nullptr;
    const Processor& processor = table_.processors[p];
    const auto [entry, is_new] =
        refusals_.try_emplace({processor.engine.name, processor.engine.device});
    if (is_new) entry->second = bench_.compiler.why_not_each(processor);
    return &entry->second;
  }

  void record(int timed, OperatorTimes times) {
    busy_lanes_[timed] = std::move(times.busy_lane);
    for (int p = 0; p < table_.processor_count(); ++p) {
      if (bench_.machine.twin[p] != timed || table_.drivers[p] == kNone) continue;
      table_.processors[p].driver_cost.share = times.driver_share;
    }
    for (int op = 0; op < table_.operator_count(); ++op) {
      const double ms = rounded(times.ms[op], kMeasuredDigits);
      for (int p = 0; p < table_.processor_count(); ++p) {
        if (bench_.machine.twin[p] == timed) table_.ms[op][p] = ms;
      }
    }
  }

  void note_shortcuts() {
    if (!left_out_.empty()) {
      costs_.notes.push_back(fmt::format("no plan uses {}, which the time limit left unmeasured",
                                         quoted_list(left_out_)));
    }
    if (!too_large_.empty()) {
      costs_.notes.push_back(fmt::format(
          "no plan uses {}, whose form of the model would not fit in memory beside the rest; "
          "PARAPIPE_TUNE_MB can allow more, up to what is available",
          quoted_list(too_large_)));
    }
    if (!scaled_.empty()) {
      costs_.notes.push_back(fmt::format(
          "the time limit let {} be timed only on the whole model, whose operators are taken to "
          "share that time as they do on {}",
          quoted_list(scaled_), table_.processors[kFirstCore].name));
    }
  }

  const Workbench& bench_;
  const Footprint& footprint_;
  Deadline latest_;
  bool needs_all_engines_;
  bool profiler_fits_;
  MeasuredCosts costs_;
  CostTable& table_;
  std::vector<int> task_by_task_;
  std::map<int, Lane> busy_lanes_;
  std::map<std::pair<std::string, std::string>, std::vector<std::string>> refusals_;

  /// The names of the processors for which time was too short.
  std::vector<std::string> left_out_;
  std::vector<std::string> scaled_;

  /// And those for which memory was.
  std::vector<std::string> too_large_;
};

bool is_spoilt(const Conditions& conditions) {
  return conditions.was_busy() || conditions.has_drifted();
}

}  // namespace

MeasuredCosts measure_costs(const Workbench& bench, EnergyMeter* meter, const ProfilingTime& time) {
  constexpr double kLongestWaitMs = 2000;
  const MeasuredCosts described = describe_model(bench, time.latest);

  const double began_ms = now_ms();
  MeasuredCosts first = CostMeter(bench, described, time).measure(meter, time.target);
  const double took_ms = now_ms() - began_ms;

  // A second try can be shorter, since all that it runs has been compiled before.
  const double spare_ms = time.latest.remaining_ms() - 0.6 * took_ms;
  if (!is_spoilt(first.conditions) || spare_ms <= 0) return first;
  const Deadline patience = Deadline::in_ms(std::min(spare_ms, kLongestWaitMs));
  if (!bench.watch.wait_for_quiet(cpus_in_use(bench.machine), patience)) return first;

  bench.progress("the machine was busy or changed its speed, so profiling starts again");
  const Deadline again = time.latest.share(0.8).within_ms(took_ms);
  MeasuredCosts second = CostMeter(bench, described, time).measure(meter, again);

  const bool is_worse =
      second.notes.size() > first.notes.size() ||
      (second.conditions.was_busy() && second.conditions.while_profiling.lost_cores() >
                                           first.conditions.while_profiling.lost_cores());
  MeasuredCosts& kept = is_worse ? first : second;
  kept.conditions.profiles = 2;
  return std::move(kept);
}

}  // namespace parapipe
