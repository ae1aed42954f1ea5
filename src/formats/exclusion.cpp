#include "formats/exclusion.h"

#include "base/text.h"

namespace parapipe {

bool is_excluded(const Processor& processor, const std::vector<std::string>& names) {
  return std::ranges::any_of(names, [&](const std::string& name) {
    return name == processor.name || name == processor.engine.name ||
           contains(processor.units, name);
  });
}

void require_known_names(const std::vector<std::string>& names,
                         const std::vector<Processor>& processors,
                         std::vector<std::string> engines) {
  std::vector<std::string>& known = engines;
  for (const Processor& processor : processors) {
    for (const std::string& unit : processor.units) intern(known, unit);
    intern(known, processor.name);
    intern(known, processor.engine.name);
  }
  for (const std::string& name : names) {
    if (contains(known, name)) continue;
    refuse("--exclude: there is no unit, processor or engine '{}'{}", name,
           suggestion(name, known));
  }
}

void withdraw_excluded(const std::vector<std::string>& names, CostTable& table) {
  if (names.empty()) return;
  for (int p = 0; p < table.processor_count(); ++p) {
    if (!is_excluded(table.processors[p], names)) continue;
    for (int op = 0; op < table.operator_count(); ++op) table.ms[op][p] = kInfinity;
  }
  for (int op = 0; op < table.operator_count(); ++op) {
    if (std::ranges::min(table.ms[op]) < kInfinity) continue;
    refuse("--exclude leaves no processor that can run '{}'", table.operator_names[op]);
  }
}

}  // namespace parapipe
