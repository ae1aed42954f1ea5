#include <parapipe/deployment.h>

#include "api/runner_parts.h"
#include "runtime/deployed_streams.h"

namespace parapipe {

struct Deployment::Impl {
  std::vector<std::string> names;
  std::vector<Runner> runners;
};

Deployment::Deployment(const Path& file, const DeploymentOptions& options)
    : impl_(std::make_unique<Impl>()) {
  const Platform platform{.soc = options.soc,
                          .ort_library = options.ort_library,
                          .devices = options.devices,
                          .cores = options.cores};
  Workload streams = read_deployment(file);
  for (StreamSpec& stream : streams) {
    if (options.when_full) stream.drops = options.when_full == WhenFull::kDropOldest;
  }

  Pipelines pipelines = start_streams(streams, bind_streams(streams, platform), platform);
  for (int s = 0; s < isize(streams); ++s) {
    const WhenFull when_full = streams[s].drops ? WhenFull::kDropOldest : WhenFull::kBlock;
    impl_->names.push_back(streams[s].name);
    impl_->runners.push_back(
        Runner(std::make_unique<Runner::Impl>(std::move(pipelines[s]), when_full)));
  }
}

Deployment::Deployment(Deployment&&) noexcept = default;
Deployment& Deployment::operator=(Deployment&&) noexcept = default;
Deployment::~Deployment() = default;

std::vector<std::string> Deployment::stream_names() const { return impl_->names; }

Runner& Deployment::operator[](const std::string& stream) {
  const int index = index_of(impl_->names, stream);
  if (index == kNone) {
    refuse("the deployment has no stream '{}'{}", stream, suggestion(stream, impl_->names));
  }
  return impl_->runners[index];
}

std::vector<Stats> Deployment::stats() const {
  std::vector<Stats> all;
  all.reserve(impl_->runners.size());
  for (const Runner& runner : impl_->runners) all.push_back(runner.stats());
  return all;
}

void Deployment::close() {
  for (Runner& runner : impl_->runners) runner.close();
}

}  // namespace parapipe
