// Binds the figures of Runner::stats(), of which the Python half makes a dict.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <parapipe/stats.h>

#include "bindings.h"

namespace parapipe::python {
namespace {

nb::dict as_dict(const Stats& stats) {
  nb::dict units;
  for (const UnitStats& unit : stats.units) {
    nb::dict figures;
    figures["load"] = unit.load;
    figures["busy_s"] = unit.busy_s;
    figures["drift"] = unit.drift;
    units[nb::cast(unit.name)] = figures;
  }

  nb::dict all;
  all["submitted"] = stats.submitted;
  all["frames"] = stats.frames;
  all["failed"] = stats.failed;
  all["dropped"] = stats.dropped;
  all["missed_deadlines"] = stats.missed_deadlines;
  all["p50_ms"] = stats.p50_ms;
  all["p95_ms"] = stats.p95_ms;
  all["p99_ms"] = stats.p99_ms;
  all["drift"] = stats.drift;
  all["units"] = units;
  all["plan"] = stats.plan;
  all["plan_switches"] = stats.plan_switches;
  return all;
}

}  // namespace

void bind_stats(nb::module_& module) {
  nb::class_<Stats>(module, "Stats").def("as_dict", &as_dict);
  module.def("prometheus_text", &prometheus_text);
}

}  // namespace parapipe::python
