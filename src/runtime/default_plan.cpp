#include "runtime/default_plan.h"

#include <parapipe/runner.h>

#include <set>

#include "base/disk_cache.h"
#include "base/warning.h"
#include "platform/cpu_identity.h"
#include "platform/cpus.h"
#include "runtime/plan_folder.h"

namespace parapipe {

std::unique_ptr<Pipeline> start_uncut(const Path& model, const Platform& platform) {
  BoundPlan bound{.model = load_model(model)};
  bound.scope = PlanScope(bound.model.operator_names(), bound.model.dag,
                          {team_of_all_cores(read_topology(), platform.cores)});
  bound.plan = {{uncut_lane(bound.model.dag, 0)}};
  return start(bound, platform);
}

// The first level is the file's size, so that python/parapipe/_cache.py can tell that a model has
// no plans without reading it or loading this library.
Path cache_folder_for_plans(const Path& model, const Devices& devices) {
  const MappedFile file = map_file(model);
  const Path folder = folder_for_cached_plans();
  if (folder.empty()) return {};

  DigestBuilder key;
  key.add(file.view()).add(cpu_identity());
  for (const int cpu : allowed_cpus()) key.add(cpu);
  std::set<std::string> names;
  for (const auto& device : devices) names.insert(device ? device->name : "");
  for (const std::string& name : names) key.add(name);
  return folder / std::to_string(file.size) / key.result().text();
}

std::unique_ptr<Pipeline> start_without_plan(const Path& model, const Platform& platform) {
  const Path folder = tuned_plans(model, platform.devices);
  if (!folder.empty()) {
    try {
      return start_folder(model, folder, platform);
    } catch (const Interrupted&) {
      throw;
    } catch (const Error& error) {
      warn_once(folder, fmt::format("the tuned plans of {} are not used: {}", model.string(),
                                    error.what()));
    }
  } else if (!platform.devices.empty()) {
    warn_once(model, fmt::format("{} has not been tuned with these devices, so they are not used",
                                 model.string()));
  }
  return start_uncut(model, platform);
}

Path tuned_plans(const Path& model, const Devices& devices) {
  const Path folder = cache_folder_for_plans(model, devices);
  std::error_code absent;
  return !folder.empty() && exists(folder / "latency.json", absent) ? folder : Path();
}

}  // namespace parapipe
