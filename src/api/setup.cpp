#include "api/setup.h"

#include "engine/ort/ort_engine.h"
#include "machine/core_speed.h"
#include "model/divide.h"

namespace parapipe {

std::optional<Soc> Platform::read_soc() const {
  if (soc.empty()) return std::nullopt;
  return find_soc(soc);
}

Machine Platform::discover() const {
  return parapipe::discover(read_topology(), read_soc(), measure_core_speeds);
}

std::unique_ptr<Engine> Platform::open_engine(const Model& model) const {
  return open_ort_engine(model, {.library = ort_library});
}

BoundPlan bind_plan(const Path& model, const Path& plan, const Platform& platform) {
  BoundPlan bound{.model = load_model(model)};
  const PlanFile file(JsonValue::read(plan));
  const Origin& origin = bound.origin = file.origin();
  if (!origin.model_fingerprint.empty() && origin.model_fingerprint != bound.model.fingerprint) {
    file.document()["model"].refuse_here(fmt::format(
        "the plan is for another model: it was made for {} with fingerprint {}, and {} has {}, so "
        "their nodes or their weights' shapes differ",
        origin.model_name, origin.model_fingerprint, bound.model.name, bound.model.fingerprint));
  }
  bound.model = with_fixed_shapes(std::move(bound.model), origin.fixed_shapes);
  bound.workload = Workload(bound.model.operator_names(), bound.model.dag,
                            processors_for(file, platform.read_soc(), read_topology()));
  if (file.has_splits()) {
    bound.model.fixed_types = platform.open_engine(bound.model)->fixed_types();
    bound.workload.divides = find_divisions(bound.model, *bound.model.fixed_types);
  }
  bound.plan = file.resolve(bound.workload);
  return bound;
}

std::unique_ptr<Pipeline> start(const BoundPlan& bound, const Platform& platform) {
  return std::make_unique<Pipeline>(bound.model, *platform.open_engine(bound.model), bound.workload,
                                    bound.plan);
}

}  // namespace parapipe
