// The Pareto front that `plan`, `tune` and `demo` found, as text and as JSON.
#pragma once

#include <string>
#include <vector>

#include "base/files.h"
#include "report/rendering.h"
#include "report/table.h"
#include "tuner/result.h"

namespace parapipe {

/// For `plan`. `folder` is where the plans were written, if there are any.
Rendering render_plan(const TuneResult& result, const Path& folder);

/// Where `tune` has put its plans, and what it was given, for the lines that it suggests.
struct TuneSetting {
  Path folder;
  bool is_in_cache = false;
  bool has_devices = false;
  /// The flags for the frames that it was given.
  std::vector<std::string> input_flags;
  bool has_many_frames = false;
};

/// For `tune`. It adds a command that runs the plan of least latency, the verdict, and the line of
/// Python that uses the plans.
Rendering render_tune(const TuneResult& result, const TuneSetting& setting);

/// For `demo`. `run` was measured on the plan of least latency.
Rendering render_demo(const TuneResult& result, const Path& folder, const Measurement& run);

/// Why the result is a failure, or nothing at all if it has a plan that meets the limits.
std::string failure_of(const TuneResult& result);

// The rest are shared with the HTML page and the output folder.

/// The file of the plan at this position of the front, such as "plans/plan-03.json".
std::string plan_file_name(int position);

/// The shell command that runs one of the result's plans on a random frame.
std::string run_command_for(const TuneResult& result, const std::string& plan_file);

/// Where the result's figures come from: "measured", or else what predicted_from() says.
std::string basis_of(const TuneResult& result);

/// Words such as "predicted from modelled costs".
std::string predicted_from(const Origin& origin);

/// A row for each plan of the front, and then for each of the others.
Table table_of(const TuneResult& result);

/// The lines that follow the table: bounds, bottlenecks and notes.
std::vector<std::string> remarks_on(const TuneResult& result);

}  // namespace parapipe
