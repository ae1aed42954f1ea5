#include "formats/plan_scope.h"

namespace parapipe {

PlanScope::PlanScope(std::vector<std::string> names, Dag graph, std::vector<Processor> available)
    : operator_names(std::move(names)), dag(std::move(graph)), processors(std::move(available)) {
  for (const Processor& processor : processors) {
    units.emplace_back();
    unit_sets.emplace_back();
    for (const std::string& name : processor.units) {
      const int unit = intern(unit_names, name);
      if (unit >= kMostUnits) refuse("there are more than the limit of {} units", kMostUnits);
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

bool is_accelerator(const Processor& processor) {
  if (!processor.kind.empty()) return processor.kind != "cpu";
  const auto is_core = [](const std::string& unit) { return unit.starts_with("cpu"); };
  const auto cores = std::ranges::count_if(processor.units, is_core);
  return cores < isize(processor.units) && (cores > 0 || !processor.driver.empty());
}

std::vector<std::string> names_of(const std::vector<Processor>& processors) {
  std::vector<std::string> names;
  names.reserve(processors.size());
  for (const Processor& processor : processors) names.push_back(processor.name);
  return names;
}

}  // namespace parapipe
