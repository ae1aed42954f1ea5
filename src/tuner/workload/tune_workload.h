// `tune` on a workload. It tunes each model by itself, places the streams together, checks their
// outputs and runs them at their rates. Tasks take longer then than they do alone, so it corrects
// the cost tables by that run, and places the streams once more.
#pragma once

#include "tuner/tune.h"
#include "tuner/workload/plan_workload.h"

namespace parapipe {

DeploymentResult tune_workload(const WorkloadRequest& request, const Tuning& options);

}  // namespace parapipe
