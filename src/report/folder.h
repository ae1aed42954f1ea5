// The output folder of `plan` and `tune`, and the JSON document that describes it.
#pragma once

#include "base/files.h"
#include "base/json_writer.h"
#include "report/findings.h"

namespace parapipe {

/// Writes the front, its ends and the report, and with `with_costs` the cost table. All files
/// appear together, and the plans of an earlier run that they do not replace are removed.
void write_findings(const Findings& findings, const Path& folder, bool with_costs);

Json estimate_json(const Prediction& predicted, const Origin& origin);

Json findings_json(const Findings& findings, const Path& folder);

}  // namespace parapipe
