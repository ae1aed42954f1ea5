#include "formats/plan_scope.h"

namespace parapipe {
namespace {

int intern_unit(std::vector<std::string>& names, const std::string& name) {
  const int unit = intern(names, name);
  if (unit >= kMostUnits) refuse("there are more than the limit of {} units", kMostUnits);
  return unit;
}

bool is_named_like_a_core(const std::string& unit) { return unit.starts_with("cpu"); }

}  // namespace

PlanScope::PlanScope(std::vector<std::string> names, Dag graph, std::vector<Processor> available)
    : operator_names(std::move(names)), dag(std::move(graph)), processors(std::move(available)) {
  for (const Processor& processor : processors) {
    units.emplace_back();
    unit_sets.emplace_back();
    for (const std::string& name : processor.units) {
      const int unit = intern_unit(unit_names, name);
      units.back().push_back(unit);
      unit_sets.back().set(unit);
    }
  }
  for (const Processor& processor : processors) {
    const int unit = index_of(unit_names, processor.driver);
    drivers.push_back(contains(processor.units, processor.driver) ? kNone : unit);
  }
}

PlanScope PlanScope::with_processors(std::vector<Processor> others) const {
  PlanScope scope(operator_names, dag, std::move(others));
  scope.divides = divides;
  return scope;
}

UnitSet units_among(std::vector<std::string>& names, const PlanScope& scope, int processor) {
  UnitSet units;
  for (const int unit : scope.units[processor])
    units.set(intern_unit(names, scope.unit_names[unit]));
  return units;
}

UnitSet cores_of(const PlanScope& scope) {
  UnitSet cores;
  for (int p = 0; p < scope.processor_count(); ++p) {
    if (scope.drivers[p] != kNone) cores.set(scope.drivers[p]);
    for (const int unit : scope.units[p]) {
      if (!is_accelerator(scope.processors[p]) || is_named_like_a_core(scope.unit_names[unit])) {
        cores.set(unit);
      }
    }
  }
  return cores;
}

bool is_accelerator(const Processor& processor) {
  if (!processor.kind.empty()) return processor.kind != "cpu";
  const auto cores = std::ranges::count_if(processor.units, is_named_like_a_core);
  return cores < isize(processor.units) && (cores > 0 || !processor.driver.empty());
}

std::vector<std::string> names_of(const std::vector<Processor>& processors) {
  std::vector<std::string> names;
  names.reserve(processors.size());
  for (const Processor& processor : processors) names.push_back(processor.name);
  return names;
}

}  // namespace parapipe
