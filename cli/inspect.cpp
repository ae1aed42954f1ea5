#include <fmt/ranges.h>

#include <fstream>

#include "base/dtype.h"
#include "base/text.h"
#include "commands.h"
#include "formats/cost_table_file.h"
#include "formats/division_file.h"
#include "onnx/divide.h"
#include "planner/front.h"
#include "planner/partition.h"

namespace parapipe::cli {
namespace {

struct Listing {
  Json document;
  std::string text;
};

bool is_json(const Path& path) {
  if (path.extension() == ".onnx") return false;
  std::ifstream file(path, std::ios::binary);
  char first = 0;
  file >> first;
  return path.extension() == ".json" || first == '{' || first == '\xEF';
}

void add_partition(const Dag& dag, const std::vector<std::string>& names, Listing& listing) {
  for (int op = 0; op < dag.size(); ++op) {
    Json& after = listing.document["operators"][op]["after"] = Json::array();
    for (const Arc& arc : dag.predecessors(op)) after.push_back(names[arc.node]);
  }
  const std::vector<Subgraph> subgraphs = partition(dag);
  listing.text += fmt::format("{} in {}\n", counted(dag.size(), "operator"),
                              counted(isize(subgraphs), "subgraph"));
  for (int i = 0; i < isize(subgraphs); ++i) {
    const Subgraph& subgraph = subgraphs[i];
    const char* kind = subgraph.is_linear() ? "linear" : "fan-in";
    const int degree = parallelism(dag, subgraph);
    Json entry = {
        {"kind", kind}, {"parallelism", degree}, {"operators", pick(names, subgraph.operators())}};
    listing.text += fmt::format("\nsubgraph {}: {}, {}, parallelism {}\n", i, kind,
                                counted(isize(subgraph.operators()), "operator"), degree);
    for (const Branch& branch : subgraph.branches) {
      entry["branches"].push_back(pick(names, branch));
      listing.text += fmt::format("  {}\n", fmt::join(pick(names, branch), " > "));
    }
    listing.document["subgraphs"].push_back(std::move(entry));
  }
}

Listing list_table(const CostTable& table) {
  Listing listing{
      {{"name", table.name}, {"processors", names_of(table.processors)}},
      fmt::format("{}\nprocessors: {}\n", table.name, fmt::join(names_of(table.processors), ", "))};
  if (!table.origin.source.empty()) {
    listing.document["source"] = table.origin.source;
    listing.text += fmt::format("costs: {}\n", table.origin.source);
  }
  for (const std::string& name : table.operator_names)
    listing.document["operators"].push_back({{"name", name}});
  add_partition(table.dag, table.operator_names, listing);
  return listing;
}

Listing list_model(const Model& model) {
  Listing listing{{{"name", model.name}, {"inputs", Json::array()}, {"outputs", model.outputs}},
                  model.name + "\n"};
  for (const Port& port : model.inputs) {
    listing.document["inputs"].push_back(
        {{"name", port.name}, {"type", info(port.type).name}, {"shape", port.axes_text()}});
    listing.text +=
        fmt::format("input {}: {} {}\n", port.name, info(port.type).name, port.axes_text());
  }
  for (const std::string& output : model.outputs)
    listing.text += fmt::format("output {}\n", output);
  std::string notes;
  for (const Operator& op : model.operators) {
    Json entry = {{"name", op.name}, {"type", op.type}};
    if (!op.note.empty()) {
      entry["note"] = op.note;
      notes += fmt::format("  {} ({}) is {}\n", op.name, op.type, op.note);
    }
    listing.document["operators"].push_back(std::move(entry));
  }
  add_partition(model.dag, model.operator_names(), listing);
  if (!notes.empty()) listing.text += "\nkept whole:\n" + notes;
  return listing;
}

/// Only an engine knows which operators exist and how they divide, but a model can be looked at
/// without one.
void ask_engine(const Model& model, const Platform& platform, Listing& listing) {
  std::optional<Compiler> engine;
  try {
    engine.emplace(platform.compiler_for(model));
  } catch (const InputError& error) {
    print_message(fmt::format("the operators are not checked: {}", error.what()));
    return;
  }
  engine->inspector().check();
  PlanScope scope(model.operator_names(), model.dag, {});
  scope.divides = find_divisions(model, *engine->fixed_types());
  for (int op = 0; op < scope.operator_count(); ++op) {
    add_divisibility(scope, op, listing.document["operators"][op]);
  }
}

}  // namespace

int inspect_command(const Arguments& arguments) {
  Listing listing;
  if (is_json(arguments.subject)) {
    if (!arguments.shapes.empty())
      refuse("--shape is for a model, and {} is a cost table", arguments.subject);
    listing = list_table(read_cost_table(JsonValue::read(arguments.subject)));
  } else {
    const Model model = with_fixed_shapes(load_model(arguments.subject), arguments.shapes);
    listing = list_model(model);
    ask_engine(model, arguments.platform, listing);
  }
  print_result(arguments, listing.document, listing.text);
  return kDone;
}

}  // namespace parapipe::cli
