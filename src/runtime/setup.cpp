#include "runtime/setup.h"

#include "onnx/divide.h"
#include "onnx/nodes.h"
#include "platform/core_speed.h"
#include "runtime/context.h"
#include "runtime/plan_clocks.h"

namespace parapipe {
namespace {

/// A stand-in for each processor that the plan names, for a plan that will not be run.
std::vector<Processor> as_named(const PlanFile& plan) {
  std::vector<Processor> processors;
  for (const JsonValue& name : plan.processor_names())
    processors.push_back({name.text(), "", {name.text()}});
  return processors;
}

bool has_control_flow(const onnx::ModelProto& model) {
  const auto has_any = [](const auto& body) {
    return std::ranges::any_of(body.node(), is_control_flow);
  };
  return has_any(model.graph()) || std::ranges::any_of(model.functions(), has_any);
}

/// Holding a model would hold its weights a second time, so it is read again when it is needed.
/// Only a small model whose defaults may be fed is held, and then does not need its file.
CompilerSource source_for(const BoundPlan& bound, const Platform& platform, Compiler& compiler) {
  constexpr size_t kMostHeldBytes = 16'000'000;
  size_t bytes = 0;
  for (const auto& [name, weight] : bound.model.onnx->weights) bytes += weight.byte_size();
  if (!bound.model.inputs_with_defaults.empty() && bytes <= kMostHeldBytes) {
    return source_in_memory(compiler);
  }

  return [platform, &backends = platform.backends(), shapes = bound.origin.fixed_shapes,
          file = std::filesystem::absolute(bound.model.name), digest = compiler.model_digest()] {
    Compiler again(platform.sized_model(load_model(file), shapes), backends,
                   Context::instance().resources());
    if (again.model_digest() != digest) {
      refuse("{}: the file has changed since the plan was loaded", file.string());
    }
    return again;
  };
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

Backends& Platform::backends() const { return Context::instance().backends(ort_library); }

EngineCatalogue Platform::catalogue() const {
  EngineCatalogue engines = backends().catalogue();
  engines.attached = attached_processors(devices);
  return engines;
}

Machine Platform::discover() const {
  return parapipe::discover(read_topology(), read_soc(), measure_core_speeds, catalogue(),
                            selection);
}

Compiler Platform::compiler_for(Model model) const {
  return {std::move(model), backends(), Context::instance().resources()};
}

Model Platform::sized_model(Model model, const InputShapes& shapes) const {
  const std::shared_ptr<const OnnxModel> unsized = model.onnx;
  model = with_fixed_shapes(std::move(model), shapes);
  if (shapes.empty() || !has_control_flow(unsized->proto)) return model;

  try {
    compiler_for(model).inspector().check();
  } catch (const InputError&) {
    model.onnx = unsized;
  }
  return model;
}

BoundPlan bind_plan(const Path& model, const Path& plan, const Platform& platform, bool to_run) {
  BoundPlan bound{.model = load_model(model)};
  const PlanFile file(bound.document.emplace(JsonValue::read(plan)));
  const Origin& origin = bound.origin = file.origin();
  if (!origin.model_fingerprint.empty() && origin.model_fingerprint != bound.model.fingerprint) {
    file.document()["model"].refuse_here(fmt::format(
        "the plan is for another model: it was made for {} with fingerprint {}, and {} has {}, so "
        "their nodes or their weights' shapes differ",
        origin.model_name, origin.model_fingerprint, bound.model.name, bound.model.fingerprint));
  }
  bound.model = platform.sized_model(std::move(bound.model), origin.fixed_shapes);
  bound.scope = PlanScope(
      bound.model.operator_names(), bound.model.dag,
      to_run ? processors_for(file, platform.read_soc(), read_topology(), platform.catalogue())
             : as_named(file));
  if (file.has_splits()) {
    bound.model.fixed_types = platform.compiler_for(bound.model).fixed_types();
    bound.scope.divides = find_divisions(bound.model, *bound.model.fixed_types);
  }
  bound.plan = file.resolve(bound.scope);

  std::vector<Processor> known = bound.scope.processors;
  if (const std::optional<Soc> soc = platform.read_soc()) {
    known.insert(known.end(), soc->processors.begin(), soc->processors.end());
  }
  bound.clock_domains = domains_of(file, bound.plan.clocks, known);
  return bound;
}

std::unique_ptr<Pipeline> start(const BoundPlan& bound, const Platform& platform) {
  std::unique_ptr<Pipeline> pipeline;
  {
    Compiler compiler = platform.compiler_for(bound.model);
    pipeline =
        std::make_unique<Pipeline>(bound.model, compile_plan(compiler, bound.scope, bound.plan),
                                   bound.scope, bound.plan, source_for(bound, platform, compiler));
  }

  // The weights that an engine has packed into a form of its own are free now.
  Context::instance().resources().memory.trim();
  return pipeline;
}

}  // namespace parapipe
