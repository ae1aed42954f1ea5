#include "formats/runs_file.h"

#include <sstream>

#include "formats/clock_file.h"

namespace parapipe {
namespace {

/// The lines that are neither blank nor a comment, with their numbers.
std::vector<std::pair<int, std::string>> lines_with_runs(const Path& file) {
  constexpr const char* kSpacesAndByteOrderMark = " \t\r\xEF\xBB\xBF";
  std::istringstream text(read_file(file, kLargestJsonBytes));

  std::vector<std::pair<int, std::string>> lines;
  std::string line;
  for (int number = 1; std::getline(text, line); ++number) {
    const size_t start = line.find_first_not_of(kSpacesAndByteOrderMark);
    if (start == std::string::npos || line.compare(start, 2, "//") == 0) continue;
    if (isize(lines) == kMostRuns) {
      refuse("{}:{}: there are more than the limit of {} runs", file.string(), number, kMostRuns);
    }
    lines.emplace_back(number, line);
  }
  return lines;
}

double read_above_zero(const JsonValue& value) {
  constexpr double kLeastFigure = 1e-9;
  if (value.amount() < kLeastFigure) value.refuse_here("expected a number above 0");
  return value.amount();
}

RunFigures read_figures(const JsonValue& measured, const Plan& plan) {
  // The fields after the first four are those of a plan that `tune` has measured.
  measured.allow_only({"fps", "latency_ms", "watts", "task_ms", "p50_ms", "p99_ms", "spread",
                       "frames", "trials", "too_few_samples", "error"});
  RunFigures figures{.fps = read_above_zero(measured["fps"])};
  if (const auto ms = measured.find("latency_ms")) figures.latency_ms = read_above_zero(*ms);
  if (const auto watts = measured.find("watts")) figures.watts = read_above_zero(*watts);

  const auto times = measured.find("task_ms");
  if (!times) return figures;
  for (const JsonValue& ms : times->items()) figures.task_ms.push_back(ms.amount());

  size_t tasks = 0;
  for (const Lane& lane : plan.lanes) tasks += lane.tasks.size();
  if (figures.task_ms.size() != tasks) {
    times->refuse_here(
        fmt::format("expected a time for each of the plan's tasks, which is {}, but found {}",
                    tasks, figures.task_ms.size()));
  }
  return figures;
}

MeasuredRun read_run(const JsonValue& document, int line, const CostTable& table) {
  const PlanFile file(document);
  const std::string& own = file.origin().model_fingerprint;
  const std::string& tables = table.origin.model_fingerprint;
  if (!own.empty() && !tables.empty() && own != tables) {
    document["model"].refuse_here(fmt::format(
        "this run is of another model: its fingerprint is {}, and the cost table's is {}", own,
        tables));
  }

  Plan plan = file.resolve(table);
  RunFigures measured = read_figures(document["measured"], plan);
  return {std::move(plan), std::move(measured), line};
}

Json figures_json(const RunFigures& figures) {
  constexpr int kDigits = 5;
  Json object = {{"fps", rounded(figures.fps, kDigits)}};
  if (figures.latency_ms) object["latency_ms"] = rounded(*figures.latency_ms, kDigits);
  if (figures.watts) object["watts"] = rounded(*figures.watts, kDigits);
  for (const double ms : figures.task_ms) object["task_ms"].push_back(rounded(ms, kDigits));
  return object;
}

}  // namespace

std::vector<MeasuredRun> read_runs(const Path& file, const CostTable& table) {
  std::vector<MeasuredRun> runs;
  for (auto& [number, line] : lines_with_runs(file)) {
    if (line.find_first_not_of("[{ \r") == std::string::npos) {
      refuse("{}:{}: a runs file has each run on one line, but this one is spread over several",
             file.string(), number);
    }
    runs.push_back(
        read_run(JsonValue::parse(std::move(line), file.string(), number), number, table));
  }
  if (runs.empty()) refuse("{}: there is no run in the file", file.string());
  return runs;
}

void require_runs_file(const Path& file) {
  require_writable_file(file);
  if (!is_regular_file(file) || is_empty(file)) return;

  const auto lines = lines_with_runs(file);
  if (lines.empty()) return;
  const Json first = Json::parse(lines.front().second, nullptr, /*allow_exceptions=*/false,
                                 /*ignore_comments=*/true);
  if (!first.contains("measured")) {
    refuse("{}:{}: this is not a run, so --record will not add to the file", file.string(),
           lines.front().first);
  }
}

void append_run(const Path& file, const JsonValue& plan, const Clocks& clocks,
                const RunFigures& measured) {
  Json run = plan.content();
  for (const char* field : {"predicted", "clock_domains", "clocks"}) run.erase(field);
  if (!clocks.empty()) run["clocks"] = clocks_json(clocks);
  run["measured"] = figures_json(measured);
  append_line(file, run.dump());
}

}  // namespace parapipe
