// `plan` on a workload: from the streams' cost tables to their plans, with no hardware.
#pragma once

#include "tuner/workload/deployment_result.h"

namespace parapipe {

struct WorkloadRequest {
  Path file;
  Workload streams;
  /// As in JointProblem. By default, there is some only for costs that were measured.
  std::optional<double> headroom;
};

/// `excluded` is as for --exclude, and may name any of `engines`.
DeploymentResult plan_workload(const WorkloadRequest& request, const SearchOptions& options,
                               const std::vector<std::string>& excluded,
                               const std::vector<std::string>& engines);

/// By stream, a number that counts from 0, and is equal for those that `are_alike` pairs.
std::vector<int> number_alike_streams(
    const Workload& streams,
    const std::function<bool(const StreamSpec&, const StreamSpec&)>& are_alike);

}  // namespace parapipe
