#include "report/structure.h"

#include <fmt/ranges.h>

#include "base/dtype.h"
#include "base/text.h"
#include "formats/division_file.h"
#include "planner/front.h"

namespace parapipe {
namespace {

/// Adds each operator's predecessors to its entry, which must be in the document already.
void add_predecessors(const PlanScope& scope, Json& document) {
  for (int op = 0; op < scope.operator_count(); ++op) {
    Json after = Json::array();
    for (const Arc& arc : scope.dag.predecessors(op)) {
      after.push_back(scope.operator_names[arc.node]);
    }
    document["operators"][op]["after"] = std::move(after);
  }
}

void add_subgraphs(const PlanScope& scope, const std::vector<InspectedSubgraph>& subgraphs,
                   Rendering& rendering) {
  rendering.text += fmt::format("{} in {}\n", counted(scope.operator_count(), "operator"),
                                counted(isize(subgraphs), "subgraph"));

  for (int i = 0; i < isize(subgraphs); ++i) {
    const Subgraph& subgraph = subgraphs[i].subgraph;
    const int degree = subgraphs[i].parallelism;
    const char* kind = subgraph.is_linear() ? "linear" : "fan-in";
    const std::vector<std::string> operators = pick(scope.operator_names, subgraph.operators());

    Json object = {{"kind", kind}, {"parallelism", degree}, {"operators", operators}};
    rendering.text += fmt::format("\nsubgraph {}: {}, {}, parallelism {}\n", i, kind,
                                  counted(isize(operators), "operator"), degree);
    for (const Branch& branch : subgraph.branches) {
      const std::vector<std::string> names = pick(scope.operator_names, branch);
      object["branches"].push_back(names);
      rendering.text += fmt::format("  {}\n", fmt::join(names, " > "));
    }
    rendering.document["subgraphs"].push_back(std::move(object));
  }
}

Rendering render_inputs_and_outputs(const Model& model) {
  Json document = {{"name", model.name}, {"inputs", Json::array()}, {"outputs", model.outputs}};
  std::string text = model.name + "\n";
  for (const Port& port : model.inputs) {
    const std::string_view type = dtype_name(port.type);
    document["inputs"].push_back(
        {{"name", port.name}, {"type", type}, {"shape", port.axes_text()}});
    text += fmt::format("input {}: {} {}\n", port.name, type, port.axes_text());
  }
  for (const std::string& output : model.outputs) text += fmt::format("output {}\n", output);
  return {std::move(document), std::move(text)};
}

}  // namespace

Rendering render_structure(const CostTable& table,
                           const std::vector<InspectedSubgraph>& subgraphs) {
  const std::vector<std::string> processors = names_of(table.processors);
  Rendering rendering;
  rendering.document = {{"name", table.name}, {"processors", processors}};
  rendering.text = fmt::format("{}\nprocessors: {}\n", table.name, fmt::join(processors, ", "));
  if (!table.origin.source.empty()) {
    rendering.document["source"] = table.origin.source;
    rendering.text += fmt::format("costs: {}\n", table.origin.source);
  }

  for (const std::string& name : table.operator_names) {
    rendering.document["operators"].push_back({{"name", name}});
  }
  add_predecessors(table, rendering.document);
  add_subgraphs(table, subgraphs, rendering);
  return rendering;
}

Rendering render_structure(const Model& model, const PlanScope& scope,
                           const std::vector<InspectedSubgraph>& subgraphs) {
  Rendering rendering = render_inputs_and_outputs(model);

  std::string kept_whole;
  for (const Operator& op : model.operators) {
    Json object = {{"name", op.name}, {"type", op.type}};
    if (!op.note.empty()) {
      object["note"] = op.note;
      kept_whole += fmt::format("  {} ({}) is {}\n", op.name, op.type, op.note);
    }
    rendering.document["operators"].push_back(std::move(object));
  }
  add_predecessors(scope, rendering.document);
  for (int op = 0; op < scope.operator_count(); ++op) {
    add_divisibility(scope, op, rendering.document["operators"][op]);
  }

  add_subgraphs(scope, subgraphs, rendering);
  if (!kept_whole.empty()) rendering.text += "\nkept whole:\n" + kept_whole;
  return rendering;
}

}  // namespace parapipe
