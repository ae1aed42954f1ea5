#include "tuner/profile/energy.h"

#include "base/stats.h"
#include "runtime/measure.h"

namespace parapipe {
namespace {

void set_energies(const std::vector<double>& watts, CostTable& table) {
  constexpr int kDigits = 4;
  for (int op = 0; op < table.operator_count(); ++op) {
    for (int p = 0; p < table.processor_count(); ++p) {
      if (table.can_run(op, p)) table.mj[op][p] = rounded(table.ms[op][p] * watts[p], kDigits);
    }
  }
}

}  // namespace

void measure_energy(const Workbench& bench, const std::map<int, Lane>& lanes, EnergyMeter& meter,
                    const Deadline& deadline, CostTable& table) {
  constexpr double kLongestMs = 3000;
  const double each_ms = std::min(kLongestMs, deadline.remaining_ms() / (isize(lanes) + 1));
  table.idle_w = rounded(meter.idle_watts(each_ms), 4);

  // A lane may leave some operators to the first core. That core's lane comes first, so its power
  // is known by then, and can be taken off.
  const Frame& frame = bench.frames.front();
  std::vector<double> watts(table.processor_count(), 0);
  for (const auto& [processor, lane] : lanes) {
    Pipeline& pipeline = bench.plans.load(table, {{lane}});
    measure_trial(pipeline, {frame}, {1, each_ms / 3});

    std::vector<TaskRun> runs;
    Trial trial;
    const double total_w = meter.mean_watts(
        [&] { trial = measure_trial(pipeline, {frame}, {1, each_ms / 2}, &runs); });

    double own_w = total_w - table.idle_w;
    double busy_share = 0;
    for (const TaskRun& run : runs) {
      const int ran_on = lane.tasks[run.task].processor;
      const double share = (run.end_ms - run.start_ms) / trial.elapsed_ms;
      if (ran_on == processor) {
        busy_share += share;
      } else {
        own_w -= share * watts[ran_on];
      }
    }

    for (int p = 0; p < isize(watts) && busy_share > 0; ++p) {
      if (bench.machine.twin[p] == processor) watts[p] = std::max(0.0, own_w / busy_share);
    }
  }

  set_energies(watts, table);
  table.origin.energy = "measured by " + meter.name();
}

std::optional<double> described_watts(const Soc& soc, const Processor& processor) {
  std::optional<double> watts;
  for (int p = 0; p < isize(soc.processors); ++p) {
    const Processor& other = soc.processors[p];
    if (!soc.active_w[p]) continue;
    if (other.name == processor.name) return soc.active_w[p];
    if (!watts && std::ranges::all_of(processor.units,
                                      [&](auto& unit) { return contains(other.units, unit); })) {
      watts = *soc.active_w[p] * isize(processor.units) / isize(other.units);
    }
  }
  return watts;
}

void model_energy(const Soc& soc, CostTable& table) {
  std::vector<double> watts;
  for (const Processor& processor : table.processors) {
    const std::optional<double> described = described_watts(soc, processor);
    if (!described) return;
    watts.push_back(*described);
  }
  set_energies(watts, table);
  table.idle_w = soc.idle_w;
  table.origin.energy = "modelled from the SoC file";
}

}  // namespace parapipe
