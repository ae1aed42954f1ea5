#include "runtime/setup.h"

#include "base/text.h"
#include "base/warning.h"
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

void require_plan_for(const Model& model, const PlanFile& file) {
  const Origin& origin = file.origin();
  if (origin.model_fingerprint.empty() || origin.model_fingerprint == model.fingerprint) return;
  file.document()["model"].refuse_here(fmt::format(
      "the plan is for another model: it was made for {} with fingerprint {}, and {} has {}, so "
      "their nodes or their weights' shapes differ",
      origin.model_name, origin.model_fingerprint, model.name, model.fingerprint));
}

/// A plan that will be moved may name cores that this process is not allowed to use.
Topology topology_before_moving(const Platform& platform) {
  Topology topology = read_topology();
  for (Cpu& cpu : topology.cpus) cpu.allowed |= !platform.cores.empty();
  return topology;
}

BoundPlan bind_to_sized(Model model, const PlanFile& file, const Platform& platform, bool to_run) {
  BoundPlan bound{.model = std::move(model),
                  .origin = file.origin(),
                  .document = file.document(),
                  .expected = file.expectation()};
  const std::optional<Soc> soc = platform.read_soc();
  bound.scope = PlanScope(
      bound.model.operator_names(), bound.model.dag,
      to_run ? processors_for(file, soc, topology_before_moving(platform), platform.catalogue())
             : as_named(file));
  if (file.has_splits()) {
    if (!bound.model.fixed_types) {
      bound.model.fixed_types = platform.compiler_for(bound.model).fixed_types();
    }
    bound.scope.divides = find_divisions(bound.model, *bound.model.fixed_types);
  }
  bound.plan = file.resolve(bound.scope);

  std::vector<Processor> known = bound.scope.processors;
  if (soc) known.insert(known.end(), soc->processors.begin(), soc->processors.end());
  bound.clock_domains = domains_of(file, bound.plan.clocks, known);
  return bound;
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
  Model loaded = load_model(model);
  BoundPlan bound = bind_in_place(std::move(loaded), JsonValue::read(plan), platform, to_run);
  if (to_run && !platform.cores.empty()) {
    const CoreMoves moves(bound.scope.processors, platform.cores, read_topology());
    bound.scope = moves.applied_to(bound.scope);
  }
  return bound;
}

BoundPlan bind_in_place(Model model, const JsonValue& plan, const Platform& platform, bool to_run) {
  const PlanFile file(plan);
  require_plan_for(model, file);
  return bind_to_sized(platform.sized_model(std::move(model), file.origin().fixed_shapes), file,
                       platform, to_run);
}

BoundPlan bind_beside(const BoundPlan& sibling, const JsonValue& plan, const Platform& platform) {
  const PlanFile file(plan);
  require_plan_for(sibling.model, file);
  if (file.origin().fixed_shapes != sibling.origin.fixed_shapes) {
    plan.refuse_here("the plan is for other sizes of input than the plans beside it");
  }
  return bind_to_sized(sibling.model, file, platform, /*to_run=*/true);
}

void warn_of_other_clocks(const BoundPlan& bound) {
  for (const std::string& message : clock_mismatches(bound.clock_domains, bound.plan.clocks)) {
    warn_once(message, message);
  }
}

std::unique_ptr<Pipeline> start(const BoundPlan& bound, const Platform& platform) {
  const MemoryTrim afterwards;
  ModelLoader loader(bound, platform, /*has_several_plans=*/false);
  return loader.start({{loader.compiled(bound)}});
}

// The source of later compilers is made first, so that those share nothing with each other.
ModelLoader::ModelLoader(const BoundPlan& any, const Platform& platform, bool has_several_plans)
    : compiler_(platform.compiler_for(any.model)),
      later_compilers_(source_for(any, platform, compiler_)) {
  if (has_several_plans) compiler_.expect_many_plans();
}

RunnablePlan ModelLoader::compiled(const BoundPlan& bound) {
  return {bound.scope, bound.plan, bound.expected,
          std::make_shared<const Programs>(compile_plan(compiler_, bound.scope, bound.plan))};
}

std::unique_ptr<Pipeline> ModelLoader::start(PlanSet plans, StreamSetting setting) {
  const Model& model = compiler_.model();

  // The engine may know sizes of the outputs that the file leaves open.
  const auto is_open = [](const Port& port) { return !port.axes || contains(port.sizes(), -1); };
  if (std::ranges::any_of(output_ports_of(model), is_open)) compiler_.fixed_types();

  if (setting.name.empty()) setting.name = valid_utf8(Path(model.name).stem().string());
  return std::make_unique<Pipeline>(model, std::move(plans), later_compilers_, std::move(setting));
}

MemoryTrim::~MemoryTrim() { Context::instance().resources().memory.trim(); }

}  // namespace parapipe
