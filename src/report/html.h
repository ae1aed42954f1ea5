#pragma once

#include <string>

#include "base/files.h"
#include "tuner/result.h"

namespace parapipe {

/// One page that needs no network. It shows the front and the baselines as a plot and as a table,
/// and each plan's timeline and graph. `folder` is where the plans are.
std::string report_html(const TuneResult& result, const Path& folder);

}  // namespace parapipe
