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

/// The frames that a suggested `run` command should read.
struct SuggestedInput {
  /// Empty for random frames.
  Path path;
  bool is_folder = false;
};

/// For `tune`. It adds the command that runs the plan of least latency.
Rendering render_tune(const TuneResult& result, const Path& folder, const SuggestedInput& input);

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
