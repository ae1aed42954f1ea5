// What `plan`, `tune` and `bench` report of several streams.
#pragma once

#include <string>
#include <vector>

#include "base/files.h"
#include "report/rendering.h"
#include "report/table.h"
#include "tuner/workload/deployment_result.h"

namespace parapipe {

Rendering render_deployment(const DeploymentResult& result, const Path& folder);

/// Names the stream and the unit that are short, and the rates that would fit. It is empty if the
/// workload fits.
std::string failure_of(const DeploymentResult& result);

/// `power_w` is the whole board's, if it was measured.
Rendering render_deployment_bench(const Workload& streams, const DeploymentMeasurement& measured,
                                  std::optional<double> power_w);

// The parts that the folder's files share with that.

/// These are relative to the folder. A cost table has the number of the first stream of its model.
std::string stream_plan_file_name(int stream);
std::string stream_costs_file_name(const JointProblem& problem, int stream);

/// Adds "predicted" and "measured" to a document that lists the streams, and to each of those.
void add_figures(const DeploymentResult& result, Json& document);

std::string basis_of(const DeploymentResult& result);
Table table_of(const DeploymentResult& result);
std::vector<std::string> remarks_on(const DeploymentResult& result);

}  // namespace parapipe
