#include "backends/onnxruntime/team.h"

#include <fmt/ranges.h>

#include "base/base.h"

namespace parapipe::ort {

Team::Team(std::vector<int> cpus, int parts)
    : cpus_(std::move(cpus)), parts_(cpus_.size() > 1 ? std::max(parts, isize(cpus_)) : 1) {}

bool Team::has_extra_parts() const { return parts_ > std::max(1, isize(cpus_)); }

void Team::configure(const Library& ort, OrtSessionOptions* options) {
  const OrtApi& api = ort.api;
  ort.check(api.SetIntraOpNumThreads(options, parts_));
  if (parts_ == 1) return;
  std::vector<int> affinities(cpus_.begin() + 1, cpus_.end());
  affinities.resize(parts_ - 1, cpus_.back());
  for (int& cpu : affinities) ++cpu;  // ONNX Runtime counts CPUs from 1
  ort.check(api.AddSessionConfigEntry(options, "session.intra_op_thread_affinities",
                                      fmt::format("{}", fmt::join(affinities, ";")).c_str()));
  // Or the team's idle threads would hold the cores that the next tasks need.
  ort.check(api.AddSessionConfigEntry(options, "session.force_spinning_stop", "1"));
  if (!has_extra_parts()) return;
  ort.check(api.SessionOptionsSetCustomCreateThreadFn(options, create));
  ort.check(api.SessionOptionsSetCustomThreadCreationOptions(options, this));
  ort.check(api.SessionOptionsSetCustomJoinThreadFn(options, join));
}

OrtCustomThreadHandle Team::create(void* team, OrtThreadWorkerFn work, void* argument) {
  Team& self = *static_cast<Team*>(team);
  Helper& helper = self.helpers_.emplace_back(Helper{{}, &self, work, argument, {}});
  if (self.helpers_.size() < self.cpus_.size()) helper.thread = std::thread(work, argument);
  return &helper;
}

// The pool's threads end only once all of them have gone idle, so the extra ones start now.
void Team::join(OrtCustomThreadHandle handle) {
  for (Helper& helper : static_cast<const Helper*>(handle)->team->helpers_) {
    if (helper.work != nullptr && !helper.thread.joinable())
      helper.thread = std::thread(helper.work, helper.argument);
    helper.work = nullptr;
  }
  const_cast<Helper*>(static_cast<const Helper*>(handle))->thread.join();
}

}  // namespace parapipe::ort
