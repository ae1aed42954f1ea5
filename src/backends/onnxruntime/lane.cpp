#include "backends/onnxruntime/lane.h"

#include "backends/onnxruntime/session.h"
#include "compiler/cut.h"
#include "onnx/nodes.h"
#include "platform/cpus.h"

namespace parapipe::ort {
namespace {

/// Whether the sizes that ONNX Runtime infers can be trusted, once the stated ones are forgotten.
bool has_sure_sizes(const OnnxModel& graph, const Model& model) {
  for (const Port& port : model.inputs) {
    if (!port.axes || contains(port.sizes(), -1)) return false;
  }
  return std::ranges::all_of(graph.proto.graph().node(), has_sure_size);
}

}  // namespace

PreparedLane open_lane(const Library& library, const OnnxModel& graph, bool is_optimised,
                       const Model& model, const Lane& lane,
                       const std::vector<Processor>& processors) {
  const std::vector<Task>& tasks = lane.tasks;
  Cut parts = cut(graph, model, tasks);
  PreparedLane prepared{std::vector<std::unique_ptr<Piece>>(tasks.size()), std::move(parts.wiring)};
  const bool plans_buffers =
      is_optimised && tasks.size() > 1 && isize(tasks) <= kMostPlannedTasks &&
      lane.frames_in_flight <= kMostPlannedFrames && has_sure_sizes(graph, model);
  BufferPlanner buffers(prepared.wiring);
  std::map<Source, onnx::TypeProto> types;
  std::vector<std::vector<std::string>> units;
  for (int task = 0; task < isize(tasks); ++task) {
    throw_if_interrupted();
    const Processor& processor = processors[tasks[task].processor];
    units.push_back(processor.units);
    const PiecePorts& ports = prepared.wiring.pieces[task];
    OnnxModel piece = std::move(parts.pieces[task]);
    if (plans_buffers) {
      buffers.remove_joins(task, piece, types);
      forget_stated_sizes(*piece.proto.mutable_graph());
    }
    if (ports.outputs.empty()) continue;
    for (int i = 0; i < isize(ports.inputs); ++i) {
      if (ports.inputs[i].task == kNone) continue;
      onnx::TypeProto& type = *piece.proto.mutable_graph()->mutable_input(i)->mutable_type();
      type = types.at(ports.inputs[i]);
      // ONNX Runtime refuses an input that belies its stated size, and only optimisers need one.
      if (is_optimised && !plans_buffers) forget_shape(type);
    }
    auto session = std::make_unique<Session>(
        library, piece,
        SessionSettings{
            .optimise = !is_optimised, .cpus = cpus_of(processor), .parts = chunks_of(processor)});
    for (int i = 0; i < isize(ports.outputs); ++i) {
      const Source output{task, ports.outputs[i]};
      types[output] = session->output_type(i);
      if (plans_buffers) buffers.add(output, types[output]);
    }
    prepared.pieces[task] = std::move(session);
  }
  if (plans_buffers) prepared.buffers = buffers.finish(lane, task_graph(tasks, model.dag), units);
  prepared.wrap = [&library](const Tensor& tensor) { return native_form(library, tensor); };
  return prepared;
}

}  // namespace parapipe::ort
