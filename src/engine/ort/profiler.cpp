#include "engine/ort/profiler.h"

#include <fstream>
#include <nlohmann/json.hpp>

#include "engine/ort/lowering.h"
#include "support/stats.h"

namespace parapipe::ort {

std::vector<double> read_operator_times(const Path& file, int operator_count) {
  using nlohmann::json;
  std::vector<std::vector<double>> runs;
  std::vector<double> current(operator_count, 0);
  // Events are taken as they are parsed and then dropped, since the file can be large.
  const auto take = [&](int depth, json::parse_event_t event, const json& parsed) {
    if (event == json::parse_event_t::key) return depth > 2 || parsed != "args";
    if (depth != 1 || event != json::parse_event_t::object_end) return true;
    const std::string name = parsed.value("name", "");
    const int op = operator_in(name);
    if (name == "model_run") {
      runs.push_back(std::exchange(current, std::vector<double>(operator_count, 0)));
    } else if (name.ends_with("_kernel_time") && op != kNone && op < operator_count) {
      current[op] += (parsed.value("dur", 0.0) + 0.5) / 1000;  // whole microseconds, rounded down
    }
    return false;
  };
  std::ifstream stream(file);
  const json rest = json::parse(stream, take, /*allow_exceptions=*/false);
  if (rest.is_discarded() || runs.empty()) fail("ONNX Runtime's profile cannot be read");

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
