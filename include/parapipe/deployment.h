// Running several streams on one chip. A program that uses only this can link parapipe::runner.
#pragma once

#include <parapipe/runner.h>

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace parapipe {

struct DeploymentOptions {
  /// As in RunnerOptions.
  std::filesystem::path soc;
  std::filesystem::path ort_library;
  /// If it is given, it applies to every stream, whatever the file says.
  std::optional<WhenFull> when_full;
  /// Those that the deployment was tuned with.
  Devices devices;
  /// If it is not empty, the plans move to these CPUs, as with Runner.
  std::vector<int> cores;
};

/// The streams of a deployment.json, which `tune` or `plan` has made of a workload. Each is a
/// Runner with a queue of its own, and one scheduler gives the units to the most urgent frame among
/// them. Any thread may call any method.
///
///     Deployment chip("out/deployment.json");
///     Frame boxes = chip["detect"].run(frame);
class Deployment {
 public:
  /// Throws InputError for a bad file, naming the stream.
  explicit Deployment(const std::filesystem::path& file, const DeploymentOptions& options = {});
  Deployment(Deployment&&) noexcept;
  Deployment& operator=(Deployment&&) noexcept;
  ~Deployment();

  /// In the file's order.
  std::vector<std::string> stream_names() const;

  /// Throws InputError if there is no such stream. Closing one stream leaves the others running.
  Runner& operator[](const std::string& stream);

  /// One for each stream.
  std::vector<Stats> stats() const;

  /// Closes every stream.
  void close();

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace parapipe
