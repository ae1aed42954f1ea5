// The export command.
#include "api/commands/arguments.h"
#include "api/commands/earlier_files.h"
#include "compiler/cut.h"
#include "compiler/lowering.h"
#include "onnx/nodes.h"
#include "onnx/split.h"
#include "report/pieces.h"

namespace parapipe {
namespace {

/// The types of the tensors that may pass between pieces. Where the engine does not know the rank
/// of one of the model's outputs, the type that the model states is used instead.
TypeProtos types_to_declare(const Model& model, const Platform& platform) {
  TypeProtos types = port_types(model, platform.compiler_for(model).inspector());
  for (const auto& output : model.onnx->proto.graph().output()) {
    if (output.has_type() && !types[output.name()].tensor_type().has_shape()) {
      types[output.name()] = output.type();
    }
  }
  return types;
}

/// Cuts the user's own graph, so that any ONNX tool can read the pieces.
Cut portable_pieces(const Model& whole, const Lane& lane, const Platform& platform) {
  const Model model =
      lane.splits.empty() ? whole : split_model(whole, *whole.fixed_types, lane.splits);
  const TypeProtos types = types_to_declare(model, platform);

  Cut pieces = cut(*model.onnx, model, lane.tasks, /*shares_nodes=*/false);
  for (OnnxModel& piece : pieces.pieces) {
    declare_ports(piece, types);
    piece.proto.mutable_graph()->clear_value_info();
  }
  return pieces;
}

/// Adds a file to `files` for each task of the lane that has any outputs.
ExportedLane export_lane(const BoundPlan& bound, int lane_index, const Platform& platform,
                         const Path& folder, OutputFiles& files) {
  const Lane& lane = bound.plan.lanes[lane_index];
  const Cut pieces = portable_pieces(bound.model, lane, platform);

  ExportedLane exported{.outputs = pieces.wiring.outputs};
  for (int task = 0; task < isize(lane.tasks); ++task) {
    throw_if_interrupted();
    const PiecePorts& ports = pieces.wiring.pieces[task];
    if (ports.outputs.empty()) continue;

    const std::string name = fmt::format("lane{}-task{:03}.onnx", lane_index, task);
    require_distinct(folder / name, bound.model.name);
    files.add(folder / name, self_contained(pieces.pieces[task]).SerializeAsString());

    const Processor& processor = bound.scope.processors[lane.tasks[task].processor];
    exported.pieces.push_back({.file = name,
                               .task = task,
                               .stage = lane.tasks[task].stage,
                               .processor = processor.name,
                               .inputs = ports.inputs,
                               .outputs = ports.outputs});
  }
  return exported;
}

}  // namespace

commands::Report commands::export_pieces(const Path& model, const Path& plan_file,
                                         const Path& folder, const Options& options) {
  const Platform& platform = options.values().platform;
  require_writable_folder(folder);
  (void)platform.read_soc();  // the pieces do not depend on it, but a wrong name is a mistake
  const BoundPlan bound = bind_plan(model, plan_file, platform, /*to_run=*/false);

  EarlierFiles earlier(folder, ".onnx");
  earlier.replace(model);  // it may lie in the same folder
  OutputFiles files;
  std::vector<ExportedLane> lanes(bound.plan.lanes.size());
  for (int i = 0; i < isize(lanes); ++i) lanes[i] = export_lane(bound, i, platform, folder, files);

  Report report = to_report(render_pieces(bound.model.name, lanes, folder), options.values());
  files.add(folder / "pieces.json", report.json);
  files.commit();

  for (const ExportedLane& lane : lanes) {
    for (const auto& piece : lane.pieces) earlier.replace(piece.file);
  }
  earlier.report(options.values().warn);
  return report;
}

}  // namespace parapipe
