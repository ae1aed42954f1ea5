#include "report/runs.h"

#include "base/text.h"
#include "formats/plan_file.h"
#include "report/table.h"

namespace parapipe {
namespace {

constexpr int kBenchDigits = 4;

Json failed_frames_json(const std::vector<FailedFrame>& failed) {
  Json list = Json::array();
  for (const FailedFrame& frame : failed) {
    list.push_back({{"frame", frame.number}, {"error", frame.error}});
  }
  return list;
}

Json bench_json(const BenchResult& result) {
  Json document = measurement_json(result.measured);
  if (!result.measured.has_spread()) document.erase("spread");
  if (result.rate) document.update({{"rate", result.rate->fps}, {"dropped", result.rate->dropped}});
  if (result.energy) {
    document.update({{"energy_mj", rounded(result.energy->frame_mj, kBenchDigits)},
                     {"power_w", rounded(result.energy->power_w, kBenchDigits)},
                     {"idle_w", rounded(result.energy->idle_w, kBenchDigits)},
                     {"energy_source", result.energy->source}});
  }

  document["units"] = Json::array();
  for (const BenchResult::UnitShares& unit : result.units) {
    document["units"].push_back({{"name", unit.name},
                                 {"computing", rounded(unit.computing, kBenchDigits)},
                                 {"handing_over", rounded(unit.dispatching, kBenchDigits)},
                                 {"waiting", rounded(unit.waiting, kBenchDigits)}});
  }
  return document;
}

Table units_table(const BenchResult& result) {
  Table table = {{"unit", "computing", "dispatching", "waiting"}};
  for (const BenchResult::UnitShares& unit : result.units) {
    table.push_back({unit.name, percentage(unit.computing), percentage(unit.dispatching),
                     percentage(unit.waiting)});
  }
  return table;
}

/// The units' table, with the figures of the whole plan before each row.
Table bench_table(const BenchResult& result) {
  const Measurement& measured = result.measured;
  Table table = units_table(result);
  table[0].insert(table[0].begin(), {"plan", "frames", "p50 ms", "p99 ms", "frames/s", "spread",
                                     "dropped", "mJ/frame"});
  for (int row = 1; row < isize(table); ++row) {
    table[row].insert(table[row].begin(),
                      {result.plan_name, std::to_string(measured.frames), figure(measured.p50_ms),
                       measured.has_p99() ? figure(measured.p99_ms) : "-", figure(measured.fps),
                       measured.has_spread() ? percentage(measured.spread) : "-",
                       result.rate ? std::to_string(result.rate->dropped) : "-",
                       result.energy ? figure(result.energy->frame_mj) : "-"});
  }
  return table;
}

std::string bench_text(const BenchResult& result) {
  const Measurement& measured = result.measured;
  std::string text =
      fmt::format("{}, measured over {}\n", result.plan_name, counted(measured.frames, "frame"));

  text += fmt::format("latency     p50 {} ms", figure(measured.p50_ms));
  if (measured.has_p99()) text += fmt::format(", p99 {} ms", figure(measured.p99_ms));
  if (result.rate) text += ", from when each frame was due";
  if (!measured.has_p99()) {
    text += fmt::format(" (a p99 needs {} frames)", Measurement::kFramesForP99);
  }
  text += fmt::format("\nframe rate  {} frames/s", figure(measured.fps));
  if (measured.has_spread()) text += ", spread " + percentage(measured.spread);
  text += '\n';

  if (result.rate) text += fmt::format("dropped     {}\n", counted(result.rate->dropped, "frame"));
  if (const std::optional<BenchResult::Energy>& energy = result.energy) {
    text +=
        fmt::format("energy      {} mJ a frame, at {} W ({} idle), {}\n", figure(energy->frame_mj),
                    figure(energy->power_w), figure(energy->idle_w), energy->source);
  }

  return text + "\n" + to_text(units_table(result));
}

}  // namespace

Rendering render_run(const FileRunResult& result) {
  Json document = {{"frames", result.frames},
                   {"failed", failed_frames_json(result.failed)},
                   {"outputs", Json::array()},
                   {"elapsed_ms", rounded(result.elapsed_ms, 5)},
                   {"stale", result.stale}};
  std::string text;
  for (const auto& [name, output] : result.outputs) {
    const std::string_view type = dtype_name(output.type);
    document["outputs"].push_back({{"name", name}, {"type", type}, {"shape", output.shape}});
    text += fmt::format("output {}: {} {}\n", name, type, shape_text(output.shape));
  }

  text += fmt::format("{} in {} ms", counted(result.frames, "frame"), figure(result.elapsed_ms));
  if (!result.failed.empty()) text += fmt::format(", of which {} failed", result.failed.size());
  if (!result.destination.empty()) text += ", written to " + result.destination;
  return {std::move(document), text + "\n"};
}

Rendering render_run(const RawRunResult& result) {
  Json document = {{"frames", result.frames},
                   {"dropped", result.dropped},
                   {"failed", failed_frames_json(result.failed)},
                   {"stale", result.stale}};
  std::string text =
      fmt::format("{} read, {} dropped, {} failed\n", counted(result.frames, "frame"),
                  result.dropped, result.failed.size());
  return {std::move(document), std::move(text)};
}

std::string failure_of(const std::vector<FailedFrame>& failed) {
  if (failed.empty()) return "";
  return counted(isize(failed), "frame") + " failed";
}

Rendering render_bench(const BenchResult& result) {
  return {bench_json(result), bench_text(result), bench_table(result)};
}

Rendering render_verdict(const Verdict& verdict) {
  const bool equal = failure_of(verdict).empty();
  Rendering rendering;
  rendering.document = {{"equal", equal},
                        {"frames", verdict.frames_checked},
                        {"relative_error", verdict.relative_error},
                        {"flipped", verdict.flipped},
                        {"not_compared", verdict.blind_spots.reasons}};

  if (!equal) {
    // There is no text, because failure_of() says it all.
    const bool differs = !verdict.problem.empty();
    rendering.document.update({{"frame", differs ? verdict.frame : 0},
                               {"tensor", verdict.tensor},
                               {"problem", differs ? verdict.problem : failure_of(verdict)}});
    return rendering;
  }

  rendering.text =
      fmt::format("{} match the uncut model; the largest error is {:.2g}% of the largest output\n",
                  counted(verdict.frames_checked, "frame"), 100 * verdict.relative_error);
  if (verdict.flipped > 0) {
    rendering.text +=
        fmt::format("Up to {:.2g}% of an output's labels differ, as they may where scores tie\n",
                    100 * verdict.flipped);
  }
  if (const std::string unseen = verdict.blind_spots.text(); !unseen.empty()) {
    rendering.text += fmt::format("Note: {}\n", unseen);
  }
  return rendering;
}

std::string failure_of(const Verdict& verdict) {
  if (!verdict.problem.empty())
    return fmt::format("in frame {}, {}", verdict.frame, verdict.problem);
  if (!verdict.blind_spots.is_total) return "";
  return verdict.blind_spots.text() + "; if other frames would help, give them with --input";
}

}  // namespace parapipe
