#include "calibration/power_fit.h"

#include "base/stats.h"
#include "calibration/table_fit.h"

namespace parapipe {
namespace {

/// A factor of e either way, whether the table gives a power or not. Boards of one kind differ
/// widely in what is plugged into them.
constexpr double kPowerSpread = 1;

/// Where the table has none, the idle power starts at this fraction of the least measured power,
/// and each clock domain at this fraction of the most that it may have of it.
constexpr double kGuessedIdleShare = 0.7;
constexpr double kGuessedDomainShare = 0.2;

/// An energy that is unknown, or is a placeholder of 0, starts from the guess.
void add_processor(int p, double guessed_w, FitProblem& problem) {
  problem.add(
      kPowerSpread, [p](const Plan& plan) { return uses_processor(plan, p); },
      [p, guessed_w](double shift, CostTable& table) {
        for (int op = 0; op < table.operator_count(); ++op) {
          if (!table.can_run(op, p)) continue;
          double& mj = table.mj[op][p];
          mj = shifted(mj > 0 ? mj : guessed_w * table.ms[op][p], shift);
        }
      });
}

/// The domains' idle powers are parts of the table's, and move with it.
void add_idle_power(double guessed_w, FitProblem& problem) {
  problem.add(
      kPowerSpread, [](const Plan&) { return true; },
      [guessed_w](double shift, CostTable& table) {
        table.idle_w = shifted(table.idle_w > 0 ? table.idle_w : guessed_w, shift);
        for (ClockDomain& domain : table.clocks) domain.idle_w = shifted(domain.idle_w, shift);
      });
}

void add_domain(int d, const ClockDomain& domain, FitProblem& problem) {
  const auto is_lowered = [&domain](const Plan& plan) { return lowers_clock(plan, domain); };
  problem.add(kPowerSpread, is_lowered, [d](double shift, CostTable& table) {
    double& voltage = table.clocks[d].low_voltage;
    voltage = shifted_fraction(voltage, shift);
  });

  problem.add(kPowerSpread, is_lowered, [d](double shift, CostTable& table) {
    double& idle_w = table.clocks[d].idle_w;
    const double most_w = std::max(idle_w, table.idle_w / isize(table.clocks));
    const double share = idle_w > 0 ? idle_w / most_w : kGuessedDomainShare;
    idle_w = shifted(most_w * shifted_fraction(share, shift), 0);
  });
}

}  // namespace

CostTable fit_power(CostTable table, const std::vector<MeasuredRun>& runs) {
  FitProblem problem;
  std::vector<double> watts;
  for (const MeasuredRun& run : runs) {
    if (!run.measured.watts) continue;
    problem.runs.push_back({&run, {{Observation::Kind::kWatts}}});
    watts.push_back(*run.measured.watts);
  }
  if (watts.empty()) return table;

  const double idle_w = kGuessedIdleShare * std::ranges::min(watts);
  add_idle_power(idle_w, problem);
  for (int p = 0; p < table.processor_count(); ++p) {
    add_processor(p, median(watts) - idle_w, problem);
  }
  for (int d = 0; d < isize(table.clocks); ++d) add_domain(d, table.clocks[d], problem);

  CostTable fitted = fit_table(table, problem, {});
  double of_domains_w = 0;
  for (const ClockDomain& domain : fitted.clocks) of_domains_w += domain.idle_w;
  fitted.idle_w = std::max(fitted.idle_w, of_domains_w);
  fitted.origin.energy = "fitted to measured runs";
  return fitted;
}

}  // namespace parapipe
