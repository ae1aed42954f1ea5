// Units that share a clock, and a plan's choice of clocks. This is only the data:
// schedule/clock_scaling.h says what a clock does to times and energies.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "formats/plan_scope.h"

namespace parapipe {

struct ClockDomain {
  /// Typical of the Cortex-A cores of phones and boards.
  static constexpr double kUsualLowVoltage = 0.75;

  std::string name;
  std::vector<std::string> units;
  /// The clocks that it can have, in rising order. There is at least one.
  std::vector<double> mhz;
  /// For an accelerator, the name of its folder in /sys/class/devfreq.
  std::string devfreq;

  /// By processor of the cost table: the fraction of its time that goes to this clock's cycles.
  std::vector<double> shares;
  /// The part of the table's idle power that the domain draws at its highest clock.
  double idle_w = 0;
  /// The voltage at low clocks, as a fraction of that at the highest.
  double low_voltage = kUsualLowVoltage;

  double top_mhz() const { return mhz.back(); }
};

/// MHz by the name of a domain. A domain that is left out is at its highest clock.
using Clocks = std::map<std::string, double>;

double mhz_of(const ClockDomain& domain, const Clocks& clocks);

/// The position of the step that `mhz` stands for, which may be written without its fraction. It is
/// kNone if there is none.
int step_of(const std::vector<double>& steps_mhz, double mhz);

/// Whether any of the domains is below its highest clock.
bool lowers_a_clock(const Clocks& clocks, const std::vector<ClockDomain>& domains);

/// For each processor, the fraction of its units that the domain holds. These are the domain's
/// `shares`, unless a file gives others.
std::vector<double> unit_shares(const ClockDomain& domain,
                                const std::vector<Processor>& processors);

/// As in "big 1000, little 500".
std::string describe(const Clocks& clocks);

}  // namespace parapipe
