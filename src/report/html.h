#pragma once

#include <string>

#include "report/findings.h"

namespace parapipe {

/// One page that needs no network: the front and the baselines as a plot and as a table.
std::string report_html(const Findings& findings);

}  // namespace parapipe
