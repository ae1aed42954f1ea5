// Finding plans for a model. commands::tune() in commands.h does the same work, takes every option
// of the command, and returns the command's full report.
#pragma once

#include <parapipe/tensor.h>

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace parapipe {

/// Each field means what the command's flag of that name does.
struct TuneOptions {
  double time_limit_s = 60;
  std::filesystem::path soc;
  std::filesystem::path ort_library;
  std::filesystem::path input;
  std::map<std::string, Shape> shapes;
  std::optional<double> min_fps;
  std::optional<double> max_latency_ms;
  std::optional<double> max_power_w;
  /// Is called with each line that says how the work is going.
  std::function<void(const std::string&)> progress;
};

/// A plan on the Pareto front, as measured.
struct TunedPlan {
  std::filesystem::path file;
  std::string name;
  double latency_ms = 0;
  double fps = 0;
};

/// Writes the plans and the report to `folder`, and returns the front by rising latency. Throws
/// InputError for a bad file or option, and RunError if no plan meets the limits.
std::vector<TunedPlan> tune(const std::filesystem::path& model, const std::filesystem::path& folder,
                            const TuneOptions& options = {});

}  // namespace parapipe
