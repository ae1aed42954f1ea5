// The calibrate command.
#include "calibration/calibrate.h"

#include "api/commands/arguments.h"
#include "formats/cost_table_file.h"
#include "report/calibration.h"

namespace parapipe {

commands::Report commands::calibrate(const Path& costs, const Path& runs, const Path& fitted,
                                     const Options& options) {
  const Arguments& arguments = options.values();
  require_writable_file(fitted);
  require_distinct(fitted, runs);

  // A table that goes to a pipe or a device has no folder for a plot beside it.
  Path plot = arguments.plot;
  if (plot.empty() && !is_other(fitted)) plot = Path(fitted).replace_extension(".fit.svg");
  if (!plot.empty()) {
    require_writable_file(plot);
    if (is_same_place(plot, fitted)) {
      refuse("{}: --plot and --output name the same file", plot.string());
    }
    for (const Path& read : {costs, runs}) require_distinct(plot, read);
  }

  const JsonValue original = JsonValue::read(costs);
  const CostTable start = read_cost_table(original);
  const Calibration calibration =
      parapipe::calibrate(start, read_runs(runs, start), arguments.progress);

  OutputFiles files;
  files.add(fitted, cost_table_text(calibration.table, original));
  if (!plot.empty()) files.add(plot, calibration_plot(calibration));
  files.commit();
  return to_report(render_calibration(calibration, fitted, plot), arguments);
}

}  // namespace parapipe
