#include "platform/machine.h"

#include <ranges>
#include <set>
#include <utility>

#include "base/text.h"
#include "base/warning.h"
#include "formats/exclusion.h"
#include "platform/cpu_identity.h"
#include "platform/cpus.h"
#include "platform/drivers.h"

namespace parapipe {
namespace {

/// A core this much slower than the fastest of a kind starts another kind. Measuring is noisy.
constexpr double kSameKindSpeed = 0.85;

/// For each core of a team that divides its work finely. Finer chunks cost more than they balance.
constexpr int kChunksForUnequalCores = 5;
constexpr int kChunksForEqualCores = 2;

constexpr const char* kHowToNameAnEngine =
    R"(add a "device" that ONNX Runtime has a provider for, or an "engine" and its "device")";

/// Whether it is simply cores, with an engine that runs every operator on them.
bool is_general(const Processor& processor, const EngineCatalogue& engines) {
  return engines.abilities(processor.engine).runs_everything;
}

/// Empty if the processor can run here.
std::string why_unusable(const Processor& processor, const Topology& topology,
                         const EngineCatalogue& engines) {
  std::vector<int> cpus = cpus_of(processor);
  if (!processor.driver.empty()) {
    const std::vector<int> driver = parse_cpu_name(processor.driver).value_or(std::vector<int>{});
    if (driver.size() != 1)
      return fmt::format("the driver of '{}' must be one CPU, like 'cpu0'", processor.name);
    cpus.push_back(driver.front());
  }
  if (is_general(processor, engines) && cpus_of(processor).size() != processor.units.size()) {
    if (processor.kind.empty()) {
      return fmt::format(
          "processor '{}' names no engine, and its units ({}) are not CPUs, which are named like "
          "'cpu0'; if it is an accelerator, in a SoC file {}",
          processor.name, quoted_list(processor.units), kHowToNameAnEngine);
    }
    return fmt::format(
        "processor '{}' is not on this machine: its units ({}) are not CPUs here, "
        "which are named like 'cpu0'",
        processor.name, quoted_list(processor.units));
  }
  for (const int number : cpus) {
    const Cpu* cpu = find_cpu(topology, number);
    if (cpu != nullptr && cpu->allowed) continue;
    return fmt::format("processor '{}' needs cpu{}, which {}", processor.name, number,
                       cpu == nullptr ? "this machine does not have" : "is " + cpu->unusable);
  }
  return "";
}

/// Goes through the cores from the fastest. Each joins the first kind that has its design and is
/// not much faster, or else starts a new one.
std::map<int, int> find_core_kinds(const Topology& topology, const std::map<int, double>& speeds) {
  std::vector<int> cpus;
  cpus.reserve(speeds.size());
  for (const auto& [cpu, speed] : speeds) cpus.push_back(cpu);
  std::ranges::stable_sort(cpus, std::greater<>(), [&](int cpu) { return speeds.at(cpu); });
  std::vector<int> leaders;  // the fastest core of each kind
  std::map<int, int> kinds;
  for (const int cpu : cpus) {
    const auto leader = std::ranges::find_if(leaders, [&](int other) {
      return find_cpu(topology, other)->design == find_cpu(topology, cpu)->design &&
             speeds.at(cpu) >= kSameKindSpeed * speeds.at(other);
    });
    kinds[cpu] = static_cast<int>(leader - leaders.begin());
    if (leader == leaders.end()) leaders.push_back(cpu);
  }
  return kinds;
}

/// Offering every subset of the cores would make the search huge, so the teams nest: each cluster,
/// each kind of core, and each kind together with all faster ones. A team of mixed kinds divides
/// its operators into extra chunks. The team of all cores is offered both with and without those.
std::vector<Processor> nested_teams(const Machine& machine) {
  const std::map<int, int>& kinds = machine.core_kinds;
  std::map<std::pair<int, int>, std::vector<int>> by_cluster;
  std::map<int, std::vector<int>> by_kind;
  for (const auto& [cpu, kind] : kinds) {
    by_cluster[{kind, find_cpu(machine.topology, cpu)->cluster}].push_back(cpu);
    by_kind[kind].push_back(cpu);
  }
  std::vector<std::vector<int>> teams;
  for (const auto& [key, cpus] : by_cluster) intern(teams, cpus);
  for (const auto& [kind, cpus] : by_kind) intern(teams, cpus);
  std::vector<int> fastest;
  for (const auto& [kind, cpus] : by_kind) {
    fastest.insert(fastest.end(), cpus.begin(), cpus.end());
    intern(teams, fastest);
  }
  std::vector<Processor> processors;
  for (const std::vector<int>& team : teams) {
    if (team.size() == 1) continue;
    const bool is_mixed = kinds.at(team.front()) != kinds.at(team.back());
    if (!is_mixed || team == fastest) processors.push_back(cpu_processor(team));
    if (is_mixed || team == fastest)
      processors.push_back(cpu_processor(
          team, isize(team) * (is_mixed ? kChunksForUnequalCores : kChunksForEqualCores)));
  }
  return processors;
}

/// A SoC file may describe a GPU only so that it can be modelled, and name no engine for it.
bool lacks_an_engine(const Processor& processor, const EngineCatalogue& engines) {
  return is_general(processor, engines) && !processor.kind.empty() && processor.kind != "cpu";
}

void add_attached_devices(const EngineCatalogue& engines, Machine& machine) {
  for (const Processor& device : engines.attached) {
    for (const Processor& other : machine.processors) {
      if (other.name != device.name) continue;
      refuse("the machine has a processor '{}' already, so the device needs another name",
             device.name);
    }
    machine.processors.push_back(device);
  }
}

/// The SoC file's processors that have an engine, and each of their cores as a processor of its
/// own. Single cores come first, then teams, and then the processors of other engines.
std::vector<Processor> processors_of(const Soc& soc, const EngineCatalogue& engines) {
  std::vector<Processor> processors = soc.processors;
  std::erase_if(processors, [&](const Processor& p) { return lacks_an_engine(p, engines); });

  for (const Processor& team : std::vector(processors)) {
    for (const int cpu : cpus_of(team)) {
      const Processor core = cpu_processor({cpu});
      const auto is_that_core = [&](const Processor& other) {
        return is_general(other, engines) && other.units == core.units;
      };
      if (std::ranges::none_of(processors, is_that_core)) processors.push_back(core);
    }
  }

  std::ranges::stable_partition(processors, [](auto& p) { return p.units.size() == 1; });
  std::ranges::stable_partition(processors, [&](auto& p) { return is_general(p, engines); });
  return processors;
}

/// Gives the machine the SoC file's processors, or refuses the file if they are not here.
void take_processors_from(const Soc& soc, const EngineCatalogue& engines, Machine& machine) {
  const auto refuse_at = [&](int p, const std::string& problem) {
    const char* alternative = soc.rates[p] ? "; `profile --modelled` needs no hardware" : "";
    soc.entries[p].refuse_here(problem + alternative);
  };

  for (int p = 0; p < isize(soc.processors); ++p) {
    const Processor& processor = soc.processors[p];
    const std::string problem = why_unusable(processor, machine.topology, engines);
    if (lacks_an_engine(processor, engines)) {
      // An attached device of the same name takes its place.
      const bool is_attached = contains(names_of(engines.attached), processor.name);
      if (!is_attached) machine.without_engine.push_back(processor);
    } else if (!problem.empty()) {
      refuse_at(p, problem);
    }
  }

  machine.processors = processors_of(soc, engines);
  if (std::ranges::none_of(machine.processors, [&](auto& p) { return is_general(p, engines); })) {
    std::string problem =
        R"(the SoC has no CPU, which runs what no other processor takes; add one like {"name": "cpu0"})";
    if (!machine.without_engine.empty()) {
      problem += fmt::format(". It also names no engine for {}; to each, {}",
                             quoted_list(names_of(machine.without_engine)), kHowToNameAnEngine);
    }
    refuse_at(0, problem);
  }
}

/// Refuses a processor of a plan that the SoC file describes only so that it can be modelled.
void require_engine_in(const Soc& soc, const JsonValue& name, const EngineCatalogue& engines) {
  const int p = index_of(names_of(soc.processors), name.text());
  if (p == kNone || !lacks_an_engine(soc.processors[p], engines)) return;
  soc.entries[p].refuse_here(fmt::format("the plan needs '{}', but it is {}", name.text(),
                                         missing_engine_reason(soc.processors[p])));
}

/// Takes out the processors that the user does not want, and adds them to `left_out`.
void apply_selection(const Selection& selection, const EngineCatalogue& engines, Machine& machine,
                     std::vector<Processor>& left_out) {
  const auto is_unwanted = [&](const Processor& processor) {
    if (!is_general(processor, engines) || processor.units.size() > 1) {
      return is_excluded(processor, selection.excluded);
    }
    return contains(selection.excluded, processor.units.front());
  };
  for (Processor& processor : std::exchange(machine.processors, {})) {
    const bool is_too_rough =
        processor.engine.precision != Precision::kExact && !selection.allows_half;
    if (is_unwanted(processor)) {
      left_out.push_back(std::move(processor));
    } else {
      (is_too_rough ? machine.half_processors : machine.processors).push_back(std::move(processor));
    }
  }
  if (machine.processors.empty() || !is_general(machine.processors.front(), engines)) {
    refuse("--exclude leaves no CPU core, and measuring a model needs one");
  }
}

/// The processor that a backend offers under a name like "ncnn:cpu0-3", if there is one.
std::optional<Processor> offered_as(const std::string& name, const EngineCatalogue& engines) {
  const std::string cores = name.substr(name.find(':') + 1);
  const std::optional<std::vector<int>> cpus = parse_cpu_name(cores);
  if (cores == name || !cpus) return std::nullopt;

  Processor team = cpu_processor(*cpus);
  team.name = cores;
  const std::vector<Processor> offered = engines.offers({team});
  const int index = index_of(names_of(offered), name);
  return index == kNone ? std::nullopt : std::optional(offered[index]);
}

/// Marks which cores the machine's processors use, measures those, and sorts them into kinds.
void measure_cores(const SpeedMeter& measure, const Selection& selection, Machine& machine) {
  std::vector<int> cpus;
  for (const Processor& processor : machine.processors) {
    for (const int cpu : cpus_of(processor)) intern(cpus, cpu);
  }
  for (Cpu& cpu : machine.topology.cpus) {
    if (contains(cpus, cpu.number)) {
      cpu.unusable.clear();
    } else if (cpu.unusable.empty()) {
      const bool is_named = contains(selection.excluded, cpu_processor({cpu.number}).name);
      cpu.unusable = is_named ? "excluded" : "not in the SoC file";
    }
  }

  const std::vector<double> speeds = measure(cpus);
  for (int i = 0; i < isize(cpus); ++i) machine.speeds[cpus[i]] = speeds[i];
  machine.core_kinds = find_core_kinds(machine.topology, machine.speeds);
}

/// Processors are twins if they have the same kinds of core, number of chunks and engine.
std::vector<int> find_twins(const Machine& machine) {
  std::map<std::tuple<std::multiset<int>, int, EngineChoice>, int> first_with;
  std::vector<int> twins;
  for (const Processor& processor : machine.processors) {
    std::multiset<int> kinds;
    for (const int cpu : cpus_of(processor)) kinds.insert(machine.core_kinds.at(cpu));

    const std::tuple key(kinds, chunks_of(processor), processor.engine);
    twins.push_back(first_with.emplace(key, isize(twins)).first->second);
  }
  return twins;
}

}  // namespace

bool Machine::is_extra(int processor) const {
  const bool is_half = processors[processor].engine.precision != Precision::kExact;
  return !is_described && processors[processor].kind == "cpu" &&
         (is_half || abilities[processor].is_always_there);
}

std::vector<int> cpus_in_use(const Machine& machine) {
  const auto cpus = std::views::keys(machine.speeds);
  return {cpus.begin(), cpus.end()};
}

std::string missing_engine_reason(const Processor& processor) {
  return fmt::format(
      "not a CPU (its kind is '{}'), and the SoC file names no engine for it; to use it, {}",
      processor.kind, kHowToNameAnEngine);
}

Machine discover(Topology topology, const std::optional<Soc>& soc, const SpeedMeter& measure,
                 const EngineCatalogue& engines, const Selection& selection, bool warns) {
  Machine machine{.topology = std::move(topology), .is_described = soc.has_value()};
  if (soc) {
    take_processors_from(*soc, engines, machine);
  } else {
    for (const Cpu& cpu : machine.topology.cpus) {
      if (cpu.unusable.empty()) machine.processors.push_back(cpu_processor({cpu.number}));
    }
  }
  for (const Processor& processor : machine.without_engine) {
    const std::string message =
        fmt::format("{} is not used: it is {}", processor.name, missing_engine_reason(processor));
    if (warns) warn_once(message, message);
  }

  // Excluded cores go first, so that the teams are made of the others.
  std::vector<Processor> named = machine.without_engine;
  apply_selection(selection, engines, machine, named);
  measure_cores(measure, selection, machine);

  if (!soc) {
    std::ranges::move(nested_teams(machine), std::back_inserter(machine.processors));
    std::ranges::move(engines.offers(machine.processors), std::back_inserter(machine.processors));
  }
  add_attached_devices(engines, machine);
  apply_selection(selection, engines, machine, named);

  // An attached device is taken to sleep while it waits.
  machine.may_hold_their_driver =
      give_drivers(machine.topology, machine.processors, machine.processors);
  for (const Processor& device : engines.attached) machine.may_hold_their_driver.erase(device.name);
  give_drivers(machine.topology, machine.processors, machine.half_processors);

  for (const auto* kept : {&machine.processors, &machine.half_processors}) {
    named.insert(named.end(), kept->begin(), kept->end());
  }
  require_known_names(selection.excluded, named, engines.names);

  for (Processor& processor : machine.processors) {
    const bool is_only_cores = cpus_of(processor).size() == processor.units.size();
    if (processor.kind.empty() && is_only_cores) processor.kind = "cpu";

    machine.abilities.push_back(engines.abilities(processor.engine));
    processor.takes_parts = machine.abilities.back().takes_parts;
  }
  machine.twin = find_twins(machine);
  return machine;
}

Processor team_of_all_cores(const Topology& topology, const std::vector<int>& chosen) {
  for (const int number : chosen) {
    const Cpu* cpu = find_cpu(topology, number);
    if (cpu == nullptr || !cpu->allowed) refuse("this process cannot use CPU {}", number);
  }

  std::vector<Cpu> cores = topology.cpus;
  std::erase_if(cores, [&](const Cpu& cpu) {
    return chosen.empty() ? !cpu.unusable.empty() : !contains(chosen, cpu.number);
  });
  std::ranges::stable_sort(cores, {}, &Cpu::design);
  if (chosen.empty() && topology.cpu_limit.value_or(kInfinity) < isize(cores)) {
    cores.resize(std::max(1, static_cast<int>(*topology.cpu_limit)));
  }

  std::vector<int> team(cores.size());
  std::ranges::transform(cores, team.begin(), &Cpu::number);
  const bool is_mixed = cores.front().design != cores.back().design;
  return cpu_processor(team, is_mixed ? isize(team) * kChunksForUnequalCores : 0);
}

std::vector<Processor> processors_for(const PlanFile& plan, const std::optional<Soc>& soc,
                                      const Topology& topology, const EngineCatalogue& engines) {
  if (!plan.origin().cpu.empty() && !is_same_machine(plan.origin().cpu, topology.name)) {
    plan.document()["machine"].refuse_here(fmt::format(
        "the plan is for another machine: it was tuned on '{}', and this is '{}'; tune again here, "
        "or delete this field to run it anyway",
        plan.origin().cpu, topology.name));
  }
  // The user's own processors come first, so that they win over the plan's record of them.
  std::vector<Processor> known = engines.attached;
  if (soc) std::ranges::copy(processors_of(*soc, engines), std::back_inserter(known));
  for (Processor& processor : known) take_recorded_driver(plan, known, topology, processor);
  give_drivers(topology, known, known);
  const int described = isize(known);
  std::ranges::copy(plan.recorded_processors(), std::back_inserter(known));

  std::vector<Processor> processors;
  for (const JsonValue& name : plan.processor_names()) {
    if (!contains(names_of(known), name.text())) {
      if (const auto offered = offered_as(name.text(), engines)) known.push_back(*offered);
    }
    const int index = index_of(names_of(known), name.text());
    if (soc && (index == kNone || index >= described)) require_engine_in(*soc, name, engines);

    const auto cpus = parse_cpu_name(name.text());
    if (index == kNone && !cpus) {
      name.refuse_here(fmt::format(
          "this machine has no processor '{}'; see `parapipe devices`, or describe it with --soc",
          name.text()));
    }
    Processor processor = index != kNone ? known[index] : cpu_processor(*cpus);
    processor.name = name.text();
    if (index >= described && processor.engine.needs_soc) {
      name.refuse_here(
          fmt::format("processor '{}' has a plugin or options, which only a SoC file may give; "
                      "pass it with --soc",
                      processor.name));
    }
    if (lacks_an_engine(processor, engines) && isize(cpus_of(processor)) < isize(processor.units)) {
      name.refuse_here(fmt::format(
          "processor '{}' is not a CPU (its kind is '{}'), and the plan names no engine for it, as "
          "happens with modelled costs; describe it in a SoC file for --soc, and there {}",
          processor.name, processor.kind, kHowToNameAnEngine));
    }
    if (lacks_a_driver(processor) && !is_general(processor, engines)) {
      std::vector<Processor> alone = {processor};
      give_drivers(topology, {}, alone);
      processor = alone.front();
    }
    if (const std::string problem = why_unusable(processor, topology, engines); !problem.empty()) {
      name.refuse_here(problem);
    }
    for (int i = 0; soc && i < isize(processor.units); ++i) {
      const auto has_unit = [&](auto& other) { return contains(other.units, processor.units[i]); };
      if (std::none_of(known.begin(), known.begin() + described, has_unit)) {
        name.refuse_here(fmt::format("processor '{}' needs {}, which is not in the SoC file",
                                     processor.name, processor.units[i]));
      }
    }
    processors.push_back(std::move(processor));
  }
  return processors;
}

}  // namespace parapipe
