// Each function returns the JSON document that its command prints.
#include "tuner/planning.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>

#include <chrono>
#include <future>

#include "bindings.h"
#include "formats/cost_table_file.h"
#include "report/folder.h"
#include "tuner/tune.h"

namespace parapipe::python {
namespace {

using Limit = std::optional<double>;
using Log = std::optional<std::function<void(const std::string&)>>;

/// Call without the GIL. After Ctrl-C the work still writes the best that it has.
std::string interruptibly(const std::function<Json()>& work) {
  constexpr std::chrono::milliseconds kPoll{50};
  std::future<Json> result = std::async(std::launch::async, work);
  try {
    while (result.wait_for(kPoll) != std::future_status::ready) check_signals();
  } catch (const nb::python_error&) {
    request_interrupt();
    result.wait();
    withdraw_interrupt();
    throw;
  }
  return to_text(result.get());
}

Json deliver(const Findings& findings, const Path& folder, bool with_costs) {
  require_a_plan(findings);
  write_findings(findings, folder, with_costs);
  return findings_json(findings, folder);
}

SearchOptions with_log(SearchOptions options, const Log& log) {
  if (log) options.progress = Progress(*log);
  return options;
}

std::string plan_costs(const Path& costs, const Path& folder, const SearchOptions& options,
                       const Log& log) {
  return interruptibly([&] {
    require_writable_folder(folder);
    return deliver(find_plans(read_cost_table(JsonValue::read(costs)), with_log(options, log)),
                   folder, false);
  });
}

std::string tune_model(const Path& model, const Path& folder, const SearchOptions& options,
                       const Log& log, const Platform& platform, const Path& input,
                       const InputShapes& shapes, Limit tolerance) {
  return interruptibly([&] {
    require_writable_folder(folder);
    const Tuning tuning{platform, input, tolerance, with_log(options, log)};
    return deliver(tune(with_fixed_shapes(load_model(model), shapes), tuning), folder, true);
  });
}

std::string estimate_plan(const Path& costs, const Path& plan) {
  const CostTable table = read_cost_table(JsonValue::read(costs));
  const Entry entry = entry_for(PlanFile(JsonValue::read(plan)).resolve(table), table);
  return to_text(estimate_json(entry.plan->predicted, table.origin));
}

}  // namespace

void bind_planning(nb::module_& module) {
  using nb::arg;
  const nb::call_guard<nb::gil_scoped_release> without_gil;
  nb::class_<SearchOptions>(module, "SearchOptions")
      .def(nb::new_(&search_options), arg(), arg(), arg(), arg().none(), arg().none(),
           arg().none());
  nb::class_<Platform>(module, "Platform").def(nb::init<std::string, std::string, std::string>());
  module.def("plan", &plan_costs, arg(), arg(), arg(), arg().none(), without_gil);
  module.def("tune", &tune_model, arg(), arg(), arg(), arg().none(), arg(), arg(), arg(),
             arg().none(), without_gil);
  module.def("estimate", &estimate_plan, without_gil);
}

}  // namespace parapipe::python
