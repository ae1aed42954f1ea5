#pragma once

#include <string>

#include "base/files.h"
#include "report/findings.h"

namespace parapipe {

/// One page that needs no network: the front and the baselines as a plot and as a table, and each
/// plan's timeline and graph. `folder` is where the plans are.
std::string report_html(const Findings& findings, const Path& folder);

}  // namespace parapipe
