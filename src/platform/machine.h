// The processors that plans may use here.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "formats/plan_file.h"
#include "formats/soc.h"
#include "platform/topology.h"

namespace parapipe {

struct Machine {
  Topology topology;
  /// One for each core in use, and then the teams.
  std::vector<Processor> processors;
  /// The SoC's other processors, for which it names no engine.
  std::vector<std::string> accelerators;
  /// By processor: the first one that is expected to take the same times, which may be itself.
  std::vector<int> twin;
  /// By CPU number, measured, as a fraction of the fastest.
  std::map<int, double> speeds;
  /// By CPU number: equal for cores of equal design and speed; 0 is the fastest.
  std::map<int, int> core_kinds;
};

std::vector<int> cpus_in_use(const Machine& machine);

using SpeedMeter = std::function<std::vector<double>(const std::vector<int>& cpus)>;

/// Gives the processors that other engines add to these cores and teams.
using Offers = std::function<std::vector<Processor>(const std::vector<Processor>& cpus)>;

/// With no SoC: every usable core, and a team for each cluster, each kind of core and all cores.
/// With one: its processors, and each of their cores alone. Throws InputError if they are not here.
Machine discover(Topology topology, const std::optional<Soc>& soc, const SpeedMeter& measure,
                 const Offers& offers = {});

/// The processors that a plan names: from the SoC, else as the plan records them, else from a name
/// like "cpu0-3". Throws InputError, naming the difference, if the plan is for another machine.
std::vector<Processor> processors_for(const PlanFile& plan, const std::optional<Soc>& soc,
                                      const Topology& topology);

}  // namespace parapipe
