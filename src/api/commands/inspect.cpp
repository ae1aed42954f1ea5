// The inspect command.
#include "api/commands/arguments.h"
#include "formats/cost_table_file.h"
#include "onnx/divide.h"
#include "planner/partition.h"
#include "report/structure.h"

namespace parapipe {
namespace {

std::vector<InspectedSubgraph> inspect_subgraphs(const Dag& dag) {
  std::vector<InspectedSubgraph> inspected;
  for (const Subgraph& subgraph : partition(dag)) {
    inspected.push_back({subgraph, parallelism(dag, subgraph)});
  }
  return inspected;
}

/// Checks the model's operators and finds how each can be split. Both need an engine. A model can
/// still be inspected on a machine that has none, so that is only a warning, and gives no splits.
std::vector<Divisibility> check_and_find_divisions(const Model& model, const Arguments& arguments) {
  std::optional<Compiler> compiler;
  try {
    compiler.emplace(arguments.platform.compiler_for(model));
  } catch (const InputError& error) {
    arguments.warn("the operators are not checked: {}", error.what());
    return {};
  }

  compiler->inspector().check();
  return find_divisions(model, *compiler->fixed_types());
}

}  // namespace

commands::Report commands::inspect(const Path& model_or_costs, const Options& options) {
  const Arguments& arguments = options.values();

  if (is_json_file(model_or_costs)) {
    if (!arguments.shapes.empty() || !arguments.platform.ort_library.empty()) {
      refuse("{} is for a model, and {} is a cost table",
             arguments.shapes.empty() ? "--ort-library" : "--shape", model_or_costs.string());
    }
    const CostTable table = read_cost_table(JsonValue::read(model_or_costs));
    return to_report(render_structure(table, inspect_subgraphs(table.dag), arguments.verbose),
                     arguments);
  }

  const Model model = load_sized_model(model_or_costs, arguments);
  PlanScope scope(model.operator_names(), model.dag, {});
  scope.divides = check_and_find_divisions(model, arguments);
  return to_report(render_structure(model, scope, inspect_subgraphs(model.dag), arguments.verbose),
                   arguments);
}

}  // namespace parapipe
