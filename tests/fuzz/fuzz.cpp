// libFuzzer's entry points for the readers of files. FUZZ_TARGET names the one to build. Refusing
// the input is fine; any other exception, crash or hang is a finding.
#include <cstdint>
#include <string>

#include "base/npy.h"
#include "formats/cost_table_file.h"
#include "formats/plan_file.h"
#include "formats/runs_file.h"
#include "formats/soc.h"
#include "frames/frame_files.h"
#include "schedule/scheduler.h"
#include "schedule/simulate.h"

namespace parapipe::fuzz {

void costs(const std::string& text) {
  const std::string written = cost_table_text(read_cost_table(JsonValue::parse(text, "costs")));
  try {
    read_cost_table(JsonValue::parse(written, "written"));
  } catch (const InputError& error) {
    throw std::logic_error(error.what());
  }
}

void plan(const std::string& text) {
  static const CostTable table =
      read_cost_table(JsonValue::read(FORMATS "/v1/measured.costs.json"));
  const Plan resolved = PlanFile(JsonValue::parse(text, "plan")).resolve(table);
  ensure(predict(table, resolved).fps > 0, "a valid plan makes progress");
}

void runs(const std::string& text) {
  static const CostTable table = read_cost_table(JsonValue::read(FORMATS "/v1/clocks.costs.json"));
  static const ScratchFolder folder;
  write_file(folder.path() / "runs", text);
  for (const MeasuredRun& run : read_runs(folder.path() / "runs", table)) {
    ensure(predict(table, run.plan).fps > 0, "a valid plan makes progress");
  }
}

void soc(const std::string& text) { read_soc(JsonValue::parse(text, "soc")); }

void workload(const std::string& text) {
  static const ScratchFolder folder;
  write_file(folder.path() / "workload", text);
  for (const StreamSpec& stream : read_workload(folder.path() / "workload", StreamSource::kCosts)) {
    ensure(pace_of(stream, 1).allowed_ms > 0, "a valid stream has time for a frame");
  }
}

void arrays(const std::string& content) {
  for (const auto& [name, tensor] : parse_arrays(content, {"x"}, "x")) npy_content(tensor);
}

}  // namespace parapipe::fuzz

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer sets the name
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    parapipe::fuzz::FUZZ_TARGET(std::string(data, data + size));
  } catch (const parapipe::InputError&) {
    return 0;
  }
  return 0;
}
