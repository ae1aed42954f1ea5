#include "schedule/clock_scaling.h"

#include <utility>

#include "schedule/cost_model.h"

namespace parapipe {
namespace {

/// The power of the domain's circuits, as a fraction of that at its highest clock. It goes with the
/// clock and the square of the voltage. Chips hold their voltage nearly level over the lower half
/// of their clocks and raise it steeply near the top, which a fourth power follows well.
double relative_power(const ClockDomain& domain, double mhz) {
  const double speed = mhz / domain.top_mhz();
  const double voltage = domain.low_voltage + (1 - domain.low_voltage) * std::pow(speed, 4);
  return speed * voltage * voltage;
}

/// A slower processor goes to memory less often, so it disturbs others less, and is less disturbed.
void stretch_processor(int p, double stretch, double power, CostTable& table) {
  for (int op = 0; op < table.operator_count(); ++op) {
    table.ms[op][p] *= stretch;
    table.mj[op][p] *= stretch * power;
  }

  Processor& processor = table.processors[p];
  for (double* ms : {&processor.task_ms, &processor.copy_ms_per_mb, &processor.border_ms_per_mb,
                     &processor.round_trip_ms_per_mb, &processor.conversion_ms_per_mb}) {
    *ms *= stretch;
  }
  processor.contention = {sensitivity(table, p) / stretch, pressure(table, p) / stretch};
}

}  // namespace

CostTable at_clocks(CostTable table, const Clocks& clocks) {
  std::vector<double> stretch(table.processor_count(), 1);
  std::vector<double> power(table.processor_count(), 1);

  for (const ClockDomain& domain : std::exchange(table.clocks, {})) {
    const double mhz = mhz_of(domain, clocks);
    if (mhz == domain.top_mhz()) continue;

    const double cycle = domain.top_mhz() / mhz;
    const double saving = 1 - relative_power(domain, mhz);
    const std::vector<double> held = unit_shares(domain, table.processors);
    table.idle_w -= saving * domain.idle_w;
    for (int p = 0; p < table.processor_count(); ++p) {
      stretch[p] += domain.shares[p] * (cycle - 1);
      power[p] -= held[p] * saving;

      Processor& processor = table.processors[p];
      if (!contains(domain.units, processor.driver)) continue;
      processor.driver_cost.task_ms *= cycle;
      processor.driver_cost.ms_per_mb *= cycle;
    }
  }

  for (int p = 0; p < table.processor_count(); ++p) {
    stretch_processor(p, stretch[p], power[p], table);
  }
  return table;
}

}  // namespace parapipe
