#include "compiler/compiler.h"

#include <utility>

#include "compiler/buffers.h"
#include "compiler/fixed_types.h"
#include "compiler/piece_request.h"
#include "onnx/random_nodes.h"
#include "platform/cpus.h"

namespace parapipe {
namespace {

/// Which tasks read from which, by what their pieces really read.
Dag data_dependencies(const LoweredTasks& lowered, int task_count) {
  std::vector<Edge> edges;
  for (const LoweredPiece& piece : lowered.pieces) {
    for (const Source& input : piece.inputs) {
      if (input.task != kNone && input.task != piece.task)
        edges.push_back({input.task, piece.task});
    }
  }
  return {task_count, std::move(edges)};
}

/// The name of a part, for the numbers that follow the operators', or else that of the operator.
std::string name_in_lane(int number, const Model& model, const Lane& lane) {
  std::vector<std::string> names = model.operator_names();
  for (const Split& split : lane.splits) {
    for (const Part& part : split.parts) names.push_back(part.name);
  }
  return names.at(number);
}

}  // namespace

Compiler::Compiler(Model model, Backends& backends, Resources& resources)
    : model_(std::move(model)),
      backends_(backends),
      resources_(resources),
      inspector_(backends.reference().inspect(model_)) {}

Compiler Compiler::for_model(Model model) const {
  Compiler other(std::move(model), backends_, resources_);
  other.kept_ = kept_;
  return other;
}

Program Compiler::compile(const Lane& lane, const std::vector<Processor>& processors,
                          int lane_number) {
  LoweredTasks lowered = lower_lane(lane, processors);
  if (model_.is_random) {
    for (LoweredPiece& piece : lowered.pieces) seed_random_nodes(piece.graph.proto, lane_number);
  }
  Program program{.outputs = lowered.outputs};

  // Planning buffers takes joins out of pieces, and so changes their ports. The forms are chosen
  // before that, to see which tensors are on the host, and again afterwards.
  if (is_worth_planning_buffers(lane)) {
    const Forms before = choose_forms(lowered, sites_of(lowered, lane, processors));
    const Dag tasks = data_dependencies(lowered, isize(lane.tasks));
    program.buffers = plan_buffers(lowered, before, lane, tasks, processors);
    std::erase_if(lowered.pieces,
                  [](const LoweredPiece& piece) { return piece.outputs().empty(); });
  }
  const std::vector<Site> sites = sites_of(lowered, lane, processors);
  const Forms forms = choose_forms(lowered, sites);
  program.conversions = forms.conversions;

  std::map<EngineChoice, std::vector<int>> positions_by_engine;
  for (const LoweredPiece& piece : lowered.pieces) {
    const int position = isize(program.steps);
    positions_by_engine[sites[position].processor.engine].push_back(position);

    Step& step = program.steps.emplace_back(Step{piece.task, {piece.inputs, {}}, nullptr});
    for (const Source& output : piece.outputs()) step.ports.outputs.push_back(output.tensor);
  }

  for (const auto& [engine, positions] : positions_by_engine) {
    CompileRequest request{.has_sibling_plans = expects_many_plans_};
    for (const int position : positions) {
      request.pieces.push_back(request_for(lowered, position, sites[position], forms));
    }

    try {
      Pieces pieces = compile_pieces(request);
      for (int i = 0; i < isize(pieces); ++i)
        program.steps[positions[i]].piece = std::move(pieces[i]);
    } catch (const PieceRefused& refusal) {
      inspector_->check();  // if the model itself is at fault, this says so
      const int index = program.steps[positions[refusal.piece]].task;
      const Task& task = lane.tasks[index];
      refuse("processor '{}' cannot run task {}, which starts with '{}': {}",
             processors[task.processor].name, index,
             name_in_lane(task.operators.front(), model_, lane), refusal.what());
    }
  }
  for (const Task& task : lane.tasks) note_kept(task.operators, processors[task.processor]);
  return program;
}

std::optional<std::vector<double>> Compiler::time_operators(const Processor& processor,
                                                            const Frame& frame,
                                                            const Deadline& deadline) {
  const Lane lane = uncut_lane(model_.dag, 0);
  const LoweredTasks lowered = lower_lane(lane, {processor});
  if (lowered.pieces.empty()) return std::vector<double>(model_.operators.size(), 0);

  const std::vector<Site> sites = sites_of(lowered, lane, {processor});
  const PieceRequest uncut = request_for(lowered, 0, sites.front(), choose_forms(lowered, sites));
  std::optional<std::vector<double>> times_ms;
  run_pinned(leading_cpu(processor), [&] {
    times_ms = backends_.find(processor.engine.name).time_operators(model_, uncut, frame, deadline);
  });
  return times_ms;
}

std::shared_ptr<const FixedTypes> Compiler::fixed_types() {
  if (!model_.fixed_types) {
    const Digest key = DigestBuilder()
                           .add("fixed types")
                           .add(cache().model_digest())
                           .add(build_digest(reference_engine()))
                           .result();
    model_.fixed_types = std::make_shared<const FixedTypes>(
        find_fixed_types(model_, *inspector_, resources_.cache, key));
  }
  return model_.fixed_types;
}

EngineChoice Compiler::reference_engine() const { return {.name = backends_.reference().name()}; }

std::vector<Site> Compiler::sites_of(const LoweredTasks& lowered, const Lane& lane,
                                     const std::vector<Processor>& processors) const {
  std::vector<Site> sites;
  for (const LoweredPiece& piece : lowered.pieces) {
    Processor processor = processors[lane.tasks[piece.task].processor];
    if (piece.is_host_join) {
      processor = cpu_processor({leading_cpu(processor)});
      processor.engine = reference_engine();
    }
    const Abilities abilities = backends_.abilities(processor.engine);
    sites.push_back({std::move(processor), abilities});
  }
  return sites;
}

Pieces Compiler::compile_pieces(const CompileRequest& request) {
  const EngineChoice& engine = request.pieces.front().processor.engine;
  const bool takes_any_value = backends_.abilities(engine).runs_everything;
  for (int i = 0; i < isize(request.pieces) && !takes_any_value; ++i) {
    const onnx::GraphProto& graph = request.pieces[i].graph.proto.graph();
    for (const auto* ports : {&graph.input(), &graph.output()}) {
      for (const onnx::ValueInfoProto& port : *ports) {
        if (tensor_type_of(port.type())) continue;
        throw PieceRefused(i, fmt::format("'{}' is not a tensor of numbers", port.name()));
      }
    }
  }
  Backend& backend = backends_.find(engine.name);
  const bool is_kept = kept_ && backends_.abilities(engine).compiles_slowly;
  return is_kept ? kept_->compile(backend, request) : backend.compile(request);
}

PieceCache& Compiler::cache() {
  if (!cache_) cache_.emplace(model_, resources_);
  return *cache_;
}

}  // namespace parapipe
