// The processors that plans may use on this machine: found by discovery, or described in a SoC
// file.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "formats/plan_file.h"
#include "formats/soc.h"
#include "platform/abilities.h"
#include "platform/topology.h"

namespace parapipe {

struct Machine {
  Topology topology;

  /// First one for each core in use, then the teams, and then those that backends offer.
  std::vector<Processor> processors;

  /// By processor, what its backend declares.
  std::vector<Abilities> abilities;

  /// By processor, the first one that is expected to take the same times, which may be itself. Only
  /// that one is profiled.
  std::vector<int> twin;

  /// The SoC file's accelerators for which it names no engine. They are not among the processors.
  std::vector<Processor> without_engine;

  /// Those that compute in half precision, if that was not asked for. They are left out too.
  std::vector<Processor> half_processors;

  /// The accelerators whose driver core was chosen for them. Profiling has them hold that core if
  /// it finds that they spin.
  std::set<std::string> may_hold_their_driver;

  /// By CPU number, the measured speed as a fraction of the fastest core's.
  std::map<int, double> speeds;

  /// By CPU number. Cores of equal design and speed have the same kind, and 0 is the fastest.
  std::map<int, int> core_kinds;

  /// Whether the processors are those of a SoC file.
  bool is_described = false;

  /// Whether a processor is only a further way to use some cores, which the user has neither
  /// described nor installed an engine for. Profiling does not overrun its time for one.
  bool is_extra(int processor) const;
};

/// Which of a machine's processors the user wants.
struct Selection {
  bool allows_half = false;

  /// Names of units, processors and engines. The cores of the engine that runs everything stay in
  /// the machine unless their units are named, since profiling needs them.
  std::vector<std::string> excluded;
};

std::vector<int> cpus_in_use(const Machine& machine);

/// Gives each of these CPUs' speed, as a fraction of the fastest.
using SpeedMeter = std::function<std::vector<double>(const std::vector<int>& cpus)>;

/// What discovery needs to know of the backends. Backends::catalogue() gives the real one.
struct EngineCatalogue {
  std::function<Abilities(const EngineChoice&)> abilities;

  /// The processors that the backends add to these cores and teams.
  std::function<std::vector<Processor>(const std::vector<Processor>& cpus)> offers;

  /// Those of all engines, installed or not.
  std::vector<std::string> names;

  /// The devices of the user's program, which join any machine.
  std::vector<Processor> attached;
};

/// Why such an accelerator cannot run, and what to do about it. Completes the sentence "it is ...".
std::string missing_engine_reason(const Processor& processor);

/// With no SoC file, the machine has every usable core, a team for each cluster, for each kind of
/// core and for all cores, and what the backends offer. With one, it has that file's processors and
/// each of their cores alone. Throws InputError if those are not here. With `warns`, the user is
/// told of each accelerator that is left out for want of an engine.
Machine discover(Topology topology, const std::optional<Soc>& soc, const SpeedMeter& measure,
                 const EngineCatalogue& engines, const Selection& selection = {},
                 bool warns = true);

/// The team for a model that has not been tuned: all usable cores, as far as the process's limit on
/// CPU time allows, or else those that are `chosen`. The strongest core leads.
Processor team_of_all_cores(const Topology& topology, const std::vector<int>& chosen = {});

/// The processors that a plan names. Each is taken from the SoC file, or else as the plan records
/// it, or else from a name like "cpu0-3" or "ncnn:cpu0-3". Throws InputError, naming the
/// difference, if the plan is for another machine.
std::vector<Processor> processors_for(const PlanFile& plan, const std::optional<Soc>& soc,
                                      const Topology& topology, const EngineCatalogue& engines);

}  // namespace parapipe
