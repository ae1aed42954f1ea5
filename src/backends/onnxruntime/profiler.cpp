#include "backends/onnxruntime/profiler.h"

#include <fstream>
#include <nlohmann/json.hpp>

#include "backends/onnxruntime/lowering.h"
#include "base/stats.h"

namespace parapipe::ort {

std::vector<double> read_operator_times(const Path& file, int operator_count) {
  using nlohmann::json;
  std::vector<std::vector<double>> runs;
  std::vector<double> current(operator_count, 0);
  // The file has an event a line, and does not escape names. So each line is parsed by itself, and
  // one that a name inside control flow has spoilt is passed over.
  std::ifstream stream(file);
  for (std::string line; std::getline(stream, line);) {
    const json event = json::parse(line.substr(0, line.find(",\"args\"")) + "}", nullptr, false);
    if (!event.is_object()) continue;
    const std::string name = event.value("name", "");
    const int op = operator_in(name);
    if (name == "model_run") {
      runs.push_back(std::exchange(current, std::vector<double>(operator_count, 0)));
    } else if (name.ends_with("_kernel_time") && op != kNone && op < operator_count) {
      current[op] += (event.value("dur", 0.0) + 0.5) / 1000;  // whole microseconds, rounded down
    }
  }
  if (runs.empty()) fail("ONNX Runtime's profile cannot be read");

  // A mean, not a median: a core that is often interrupted loses its time in a few operators a run.
  if (runs.size() > 1) runs.erase(runs.begin());
  std::ranges::sort(runs, {}, sum);
  runs.resize(runs.size() - runs.size() / 3);
  std::vector<double> means(operator_count, 0);
  for (const std::vector<double>& run : runs) {
    for (int op = 0; op < operator_count; ++op) means[op] += run[op] / isize(runs);
  }
  return means;
}

}  // namespace parapipe::ort
