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
                   bool verbose, Rendering& rendering) {
  std::string listing;
  int branching = 0;
  int widest = 1;
  for (int i = 0; i < isize(subgraphs); ++i) {
    const Subgraph& subgraph = subgraphs[i].subgraph;
    const int degree = subgraphs[i].parallelism;
    const char* kind = subgraph.is_linear() ? "linear" : "fan-in";
    const std::vector<std::string> operators = pick(scope.operator_names, subgraph.operators());

    Json object = {{"kind", kind}, {"parallelism", degree}, {"operators", operators}};
    branching += subgraph.is_linear() ? 0 : 1;
    widest = std::max(widest, degree);
    listing += fmt::format("\nsubgraph {}: {}, {}, parallelism {}\n", i, kind,
                           counted(isize(operators), "operator"), degree);
    for (const Branch& branch : subgraph.branches) {
      const std::vector<std::string> names = pick(scope.operator_names, branch);
      object["branches"].push_back(names);
      listing += fmt::format("  {}\n", fmt::join(names, " > "));
    }
    rendering.document["subgraphs"].push_back(std::move(object));
  }

  rendering.text += fmt::format("{} in {}", counted(scope.operator_count(), "operator"),
                                counted(isize(subgraphs), "subgraph"));
  if (branching > 0) {
    rendering.text +=
        fmt::format(", {} of them fan-in, with up to {} operators side by side", branching, widest);
  }
  rendering.text += verbose ? "\n" + listing : "; --verbose lists them\n";
}

/// The commonest types of operator, with their counts.
std::string types_line(const Model& model) {
  constexpr int kMostTypes = 6;
  std::map<std::string, int> counts;
  for (const Operator& op : model.operators) ++counts[op.type];
  std::vector<std::pair<std::string, int>> types(counts.begin(), counts.end());
  std::ranges::stable_sort(types, std::greater{}, [](const auto& type) { return type.second; });

  std::vector<std::string> parts;
  parts.reserve(types.size());
  for (const auto& [type, count] : types) parts.push_back(fmt::format("{} {}", count, type));
  if (isize(parts) > kMostTypes) {
    parts.resize(kMostTypes);
    parts.push_back("and " + counted(isize(types) - kMostTypes, "other type"));
  }
  return parts.empty() ? "" : fmt::format("operators: {}\n", fmt::join(parts, ", "));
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
  for (const Port& port : output_ports_of(model)) {
    text += "output " + port.name;
    if (port.axes) text += fmt::format(": {} {}", dtype_name(port.type), port.axes_text());
    text += '\n';
  }
  text += types_line(model);
  return {std::move(document), std::move(text)};
}

}  // namespace

Rendering render_structure(const CostTable& table, const std::vector<InspectedSubgraph>& subgraphs,
                           bool verbose) {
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
  add_subgraphs(table, subgraphs, verbose, rendering);
  return rendering;
}

Rendering render_structure(const Model& model, const PlanScope& scope,
                           const std::vector<InspectedSubgraph>& subgraphs, bool verbose) {
  Rendering rendering = render_inputs_and_outputs(model);

  constexpr int kMostKeptWhole = 5;
  std::vector<std::string> kept_whole;
  for (const Operator& op : model.operators) {
    Json object = {{"name", op.name}, {"type", op.type}};
    if (!op.note.empty()) {
      object["note"] = op.note;
      kept_whole.push_back(fmt::format("{} ({}) is {}", op.name, op.type, op.note));
    }
    rendering.document["operators"].push_back(std::move(object));
  }
  add_predecessors(scope, rendering.document);
  for (int op = 0; op < scope.operator_count(); ++op) {
    add_divisibility(scope, op, rendering.document["operators"][op]);
  }

  add_subgraphs(scope, subgraphs, verbose, rendering);
  if (const int more = isize(kept_whole) - kMostKeptWhole; more > 0 && !verbose) {
    kept_whole.resize(kMostKeptWhole);
    kept_whole.push_back(fmt::format("and {} more", more));
  }
  if (!kept_whole.empty())
    rendering.text += fmt::format("\nkept whole:\n  {}\n", fmt::join(kept_whole, "\n  "));
  return rendering;
}

}  // namespace parapipe
