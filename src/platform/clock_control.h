// The clocks that Linux lets a program choose, through cpufreq and devfreq. Nothing here changes
// one: clock_hold.h does that.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "formats/clock_domain.h"

namespace parapipe {

/// The folder that stands for "/" wherever clocks are read or set. PARAPIPE_CLOCKS_ROOT can name
/// another, such as a host's files inside a container.
Path clocks_root();

/// One cpufreq policy or devfreq device. Its governor picks a clock between two limits, so setting
/// both to one value holds the clock there, whatever the governor.
struct ClockControl {
  Path least_file;
  Path most_file;
  /// The files count in kHz for cpufreq and in Hz for devfreq.
  double units_per_mhz;

  std::string governor;
  /// The limits, and the most that the hardware can do. A figure that is not given is 0.
  double least_mhz;
  double most_mhz;
  double top_mhz;
  /// The clock at this moment, and those that it may have, in rising order.
  double now_mhz;
  std::vector<double> steps_mhz;
  /// Whether the driver has only these steps. Otherwise they are some of the many that it takes.
  bool lists_steps;

  bool exists() const { return most_mhz > 0; }
  /// The clock at which it runs while it is kept busy.
  double busy_mhz() const;
  /// What to write to the files for a clock, which may be given without its fraction.
  std::string text_for(double mhz) const;
};

ClockControl read_cpufreq(const Path& root, int cpu);
ClockControl read_devfreq(const Path& folder);

/// What a devfreq device is, as its name tells, as in "fb000000.gpu": "GPU", "NPU" or "memory". It
/// is empty for those that no model runs on, such as video decoders and disks.
std::string_view devfreq_role(const std::string& device);

/// The domains of these processors' units, for a cost table that is measured now. So each ends at
/// the clock that it has under load.
std::vector<ClockDomain> find_clock_domains(const Path& root,
                                            const std::vector<Processor>& processors);

/// The controls that set the domain's clock. There are none if this machine lacks any of them.
std::vector<ClockControl> controls_of(const Path& root, const ClockDomain& domain);

/// The shell command that holds the domain at a clock, on the machine that it describes. It is
/// empty if the domain does not say which CPUs or device it is.
std::string command_to_hold(const ClockDomain& domain, double mhz);
/// The same for controls of this machine.
std::string command_to_hold(const std::vector<ClockControl>& controls, double mhz);

}  // namespace parapipe
