// The threads of one session that runs on a team.
//
// ONNX Runtime divides an operator into as many equal parts as it has threads, so on unequal cores
// all wait for the slowest. But a part goes to whichever thread asks next. So a team may declare
// more threads than it has cores and start only one a core: the parts get smaller, and a faster
// core takes more of them. Should a version of ONNX Runtime hand out work otherwise, the caller
// computes more of it, which profiling then shows; results are the same either way.
#pragma once

#include <deque>
#include <thread>
#include <vector>

#include "backends/onnxruntime/library.h"

namespace parapipe::ort {

/// Must outlive the session whose options it sets.
class Team {
 public:
  /// The caller computes on the first of `cpus`. Each operator is divided into `parts`, or into one
  /// for each CPU if that is more.
  Team(std::vector<int> cpus, int parts);

  void configure(const Library& ort, OrtSessionOptions* options);
  /// Whether some of the declared threads never compute.
  bool has_extra_parts() const;
  const std::vector<int>& cpus() const { return cpus_; }

 private:
  struct Helper : OrtCustomHandleType {
    Team* team;
    OrtThreadWorkerFn work;
    void* argument;
    std::thread thread;
  };
  static OrtCustomThreadHandle create(void* team, OrtThreadWorkerFn work, void* argument);
  static void join(OrtCustomThreadHandle handle);

  std::vector<int> cpus_;
  int parts_;
  std::deque<Helper> helpers_;
};

}  // namespace parapipe::ort
