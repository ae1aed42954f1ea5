#include "runtime/setup.h"

#include "backends/mixed.h"
#include "backends/onnxruntime/ort_engine.h"
#include "backends/registry.h"
#include "onnx/divide.h"
#include "platform/core_speed.h"

namespace parapipe {
namespace {

std::vector<Processor> as_named(const PlanFile& plan) {
  std::vector<Processor> processors;
  for (const JsonValue& name : plan.processor_names())
    processors.push_back({name.text(), "", {name.text()}});
  return processors;
}

}  // namespace

std::optional<Soc> Platform::read_soc() const {
  if (soc.empty()) return std::nullopt;
  return find_soc(soc);
}

std::unique_ptr<EnergyMeter> Platform::open_meter() const {
  auto sensor = power_command.empty() ? find_power_sensor("/") : command_sensor(power_command);
  return sensor ? std::make_unique<EnergyMeter>(std::move(*sensor)) : nullptr;
}

Machine Platform::discover() const {
  const auto offers = [&](const std::vector<Processor>& cpus) {
    std::vector<Processor> offered;
    for (const std::string& name : backend_names()) {
      try {
        std::ranges::move(find_backend(name, ort_library).offer(cpus), std::back_inserter(offered));
      } catch (const Error&) {
        continue;  // `devices` says why it is missing
      }
    }
    return offered;
  };
  return parapipe::discover(read_topology(), read_soc(), measure_core_speeds, offers);
}

std::unique_ptr<Engine> Platform::open_engine(const Model& model) const {
  return open_mixed_engine(
      model,
      [library = ort_library](const Model& part) {
        return open_ort_engine(part, {.library = library});
      },
      [library = ort_library](const Processor& processor) -> Backend& {
        return find_backend(processor.engine.name, library);
      });
}

BoundPlan bind_plan(const Path& model, const Path& plan, const Platform& platform, bool to_run) {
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
  bound.scope = PlanScope(
      bound.model.operator_names(), bound.model.dag,
      to_run ? processors_for(file, platform.read_soc(), read_topology()) : as_named(file));
  if (file.has_splits()) {
    bound.model.fixed_types = platform.open_engine(bound.model)->fixed_types();
    bound.scope.divides = find_divisions(bound.model, *bound.model.fixed_types);
  }
  bound.plan = file.resolve(bound.scope);
  return bound;
}

std::unique_ptr<Pipeline> start(const BoundPlan& bound, const Platform& platform) {
  return std::make_unique<Pipeline>(bound.model, *platform.open_engine(bound.model), bound.scope,
                                    bound.plan);
}

}  // namespace parapipe
