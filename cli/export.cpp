#include "base/text.h"
#include "commands.h"
#include "compiler/cut.h"
#include "compiler/lowering.h"
#include "onnx/nodes.h"
#include "onnx/split.h"

namespace parapipe::cli {
namespace {

Json source_json(const Source& source) {
  Json entry = {{"name", source.tensor}};
  if (source.task != kNone) entry["task"] = source.task;
  return entry;
}

/// Where a port's rank is unknown, the type that the model states may have it.
TypeProtos export_types(const Model& model, const Platform& platform) {
  TypeProtos types = port_types(model, platform.compiler_for(model).inspector());
  for (const auto& output : model.onnx->proto.graph().output()) {
    if (output.has_type() && !types[output.name()].tensor_type().has_shape())
      types[output.name()] = output.type();
  }
  return types;
}

}  // namespace

int export_command(const Arguments& arguments) {
  require_writable_folder(arguments.output);
  const BoundPlan bound =
      bind_plan(arguments.subject, arguments.plan, arguments.platform, /*to_run=*/false);
  const Path folder = arguments.output;
  OutputFiles files;
  Json document = {{"model", bound.model.name}, {"lanes", Json::array()}};
  int count = 0;
  for (const Lane& lane : bound.plan.lanes) {
    const Model model = lane.splits.empty()
                            ? bound.model
                            : split_model(bound.model, *bound.model.fixed_types, lane.splits);
    const TypeProtos types = export_types(model, arguments.platform);
    Cut parts = cut(*model.onnx, model, lane.tasks, /*shares_nodes=*/false);
    Json entry = {{"pieces", Json::array()}};
    for (int task = 0; task < isize(lane.tasks); ++task) {
      throw_if_interrupted();
      const PiecePorts& ports = parts.wiring.pieces[task];
      if (ports.outputs.empty()) continue;
      const std::string name = fmt::format("lane{}-task{:03}.onnx", document["lanes"].size(), task);
      declare_ports(parts.pieces[task], types);
      parts.pieces[task].proto.mutable_graph()->clear_value_info();
      require_distinct(folder / name, arguments.subject);
      files.add(folder / name, self_contained(parts.pieces[task]).SerializeAsString());
      Json inputs = Json::array();
      for (const Source& input : ports.inputs) inputs.push_back(source_json(input));
      entry["pieces"].push_back(
          {{"file", name},
           {"task", task},
           {"stage", lane.tasks[task].stage},
           {"processor", bound.scope.processors[lane.tasks[task].processor].name},
           {"inputs", inputs},
           {"outputs", ports.outputs}});
      ++count;
    }
    for (const Source& output : parts.wiring.outputs)
      entry["outputs"].push_back(source_json(output));
    document["lanes"].push_back(std::move(entry));
  }
  files.add(folder / "pieces.json", to_text(document));
  files.commit();
  print_result(arguments, document,
               fmt::format("{} and pieces.json, which says how they connect, are in {}\n",
                           counted(count, "piece"), arguments.output));
  return kDone;
}

}  // namespace parapipe::cli
