#include "runtime/moved_cores.h"

#include <fmt/ranges.h>

#include <set>

#include "base/text.h"
#include "platform/cpus.h"

namespace parapipe {
namespace {

std::string core_name(int cpu) { return cpu_processor({cpu}).name; }

void require_usable_cores(const std::vector<int>& wanted, const Topology& topology) {
  for (const int number : wanted) {
    const Cpu* cpu = find_cpu(topology, number);
    if (cpu == nullptr) refuse("cannot move to cpu{}, which this machine does not have", number);
    if (!cpu->allowed) refuse("cannot move to cpu{}, which is {}", number, cpu->unusable);
    if (std::ranges::count(wanted, number) > 1)
      refuse("the cores to move to have cpu{} twice", number);
  }
}

}  // namespace

CoreMoves::CoreMoves(const std::vector<Processor>& processors, std::vector<int> wanted,
                     const Topology& topology)
    : wanted_(std::move(wanted)) {
  require_usable_cores(wanted_, topology);
  std::set<int> used;
  for (const Processor& processor : processors) {
    for (const int cpu : cpus_of(processor)) used.insert(cpu);
  }
  if (used.size() > wanted_.size()) {
    refuse(
        "{} (cpu{}) cannot move to {}; for plans that use fewer, tune with --exclude for the "
        "others",
        counted(isize(used), "core"), fmt::join(used, ", cpu"), counted(isize(wanted_), "core"));
  }

  std::vector<int> free = wanted_;
  std::erase_if(free, [&](int cpu) { return used.contains(cpu); });
  for (const int cpu : used) {
    if (contains(wanted_, cpu)) {
      targets_[cpu] = cpu;
      continue;
    }

    const int design = find_cpu(topology, cpu)->design;
    const auto target = std::ranges::find_if(
        free, [&](int other) { return find_cpu(topology, other)->design == design; });
    if (target == free.end()) {
      refuse(
          "cannot move cpu{}: no core of its kind is left among cpu{}, and the plan's times hold "
          "only for that kind; `parapipe devices` lists the kinds",
          cpu, fmt::join(wanted_, ", cpu"));
    }
    targets_[cpu] = *target;
    free.erase(target);
  }
}

bool CoreMoves::covers(const PlanScope& scope) const {
  return std::ranges::all_of(scope.processors, [&](const Processor& processor) {
    return std::ranges::all_of(cpus_of(processor), [&](int cpu) { return targets_.contains(cpu); });
  });
}

PlanScope CoreMoves::applied_to(const PlanScope& scope) const {
  std::vector<Processor> processors;
  processors.reserve(scope.processors.size());
  for (const Processor& processor : scope.processors) processors.push_back(moved(processor));
  return scope.with_processors(std::move(processors));
}

Processor CoreMoves::moved(Processor processor) const {
  for (std::string& unit : processor.units) {
    if (const auto cpus = parse_cpu_name(unit)) unit = core_name(targets_.at(cpus->front()));
  }

  if (const auto driver = parse_cpu_name(processor.driver)) {
    const int cpu = driver->front();
    const int elsewhere = contains(wanted_, cpu) ? cpu : wanted_.back();
    processor.driver = core_name(targets_.contains(cpu) ? targets_.at(cpu) : elsewhere);
  }

  // A name like "ncnn:cpu4-5/4" says where it runs, so it must not stay as it is.
  const size_t cores_at = processor.name.find(':') + 1;
  if (parse_cpu_name(processor.name.substr(cores_at))) {
    processor.name = processor.name.substr(0, cores_at) +
                     cpu_processor(cpus_of(processor), chunks_of(processor)).name;
  }
  return processor;
}

}  // namespace parapipe
