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
}

std::vector<std::string> names_of(const std::vector<Processor>& processors) {
  std::vector<std::string> names;
  names.reserve(processors.size());
  for (const Processor& processor : processors) names.push_back(processor.name);
  return names;
}

}  // namespace parapipe
