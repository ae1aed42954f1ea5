#pragma once

#include <string>

#include "base/files.h"
#include "base/json_writer.h"
#include "tuner/result.h"
#include "tuner/workload/deployment_result.h"

namespace parapipe {

/// One page that needs no network. It shows the front and the baselines as a plot and as a table,
/// and each plan's timeline and graph. `folder` is where the plans are.
std::string report_html(const TuneResult& result, const Path& folder);

/// The same for a deployment. It shows the streams, and all their tasks on one timeline.
std::string report_html(const DeploymentResult& result);

/// The "table" and the "remarks" of such a page. The result is null if the text is not one.
Json summary_in_report(std::string_view html);

}  // namespace parapipe
