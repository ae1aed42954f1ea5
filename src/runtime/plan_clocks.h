// A plan's clocks beside those of this machine.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "formats/plan_file.h"
#include "platform/clock_hold.h"

namespace parapipe {

/// The domains that the plan's clocks name. Each is as the plan records it, or else has the units
/// of the processor or the list of CPUs of its name, or else is the devfreq device of that name.
std::vector<ClockDomain> domains_of(const PlanFile& file, const Clocks& clocks,
                                    const std::vector<Processor>& known);

/// A message for each domain that does not run at the plan's clock, with the command that would set
/// it. A clock that cannot be read is taken to be the highest.
std::vector<std::string> clock_mismatches(const std::vector<ClockDomain>& domains,
                                          const Clocks& clocks);

/// Sets the plan's clocks. Throws InputError if this machine has no such clock, and RunError if it
/// refuses.
std::unique_ptr<ClockHold> hold_clocks(const std::vector<ClockDomain>& domains,
                                       const Clocks& clocks);

/// The clocks at which a plan runs now: those of its own domains, and of any other domain of
/// these processors that is below its highest. Throws InputError if one of its own cannot be read.
Clocks clocks_in_force(const std::vector<ClockDomain>& domains, const Clocks& clocks,
                       const std::vector<Processor>& processors);

}  // namespace parapipe
