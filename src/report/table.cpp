#include "report/table.h"

#include <fmt/ranges.h>

#include "schedule/bottleneck.h"

namespace parapipe {
namespace {

size_t width_of(const std::string& text) {
  return std::ranges::count_if(text, [](char c) { return (c & 0xC0) != 0x80; });
}

std::string error_of(double predicted, double measured) {
  return fmt::format("{:+.0f}%", 100 * (predicted / measured - 1));
}

std::vector<std::string> measured_cells(const Entry& entry) {
  if (!entry.measured) return std::vector<std::string>(6, "-");
  const Measurement& m = *entry.measured;
  return {figure(m.p50_ms),
          figure(m.p99_ms),
          figure(m.fps),
          fmt::format("{:.1f}%", 100 * m.spread),
          entry.plan ? error_of(entry.plan->predicted.latency_ms, m.latency_ms) : "-",
          entry.plan ? error_of(entry.plan->predicted.fps, m.fps) : "-"};
}

std::vector<std::string> predicted_cells(const Entry& entry, const Bounds& bounds,
                                         bool with_energy) {
  const Prediction p = entry.figures();
  std::vector<std::string> cells = {figure(p.latency_ms), figure(p.fps)};
  const Gaps gaps = gaps_of(p, bounds);
  if (with_energy) {
    cells.push_back(p.energy_mj ? figure(*p.energy_mj) : "-");
    cells.push_back(p.energy_mj ? figure(p.power_w()) : "-");
  }
  for (const double gap : {gaps.latency, gaps.period})
    cells.push_back(fmt::format("{:.1f}%", 100 * gap));
  return cells;
}

}  // namespace

std::string to_text(const Table& table) {
  std::vector<size_t> widths(table.front().size(), 0);
  std::vector<bool> numeric(widths.size(), true);
  for (int row = 0; row < isize(table); ++row) {
    for (int column = 0; column < isize(widths); ++column) {
      const std::string& cell = table[row][column];
      widths[column] = std::max(widths[column], width_of(cell));
      if (row > 0 && cell.find_first_not_of("0123456789.+-%") != std::string::npos)
        numeric[column] = false;
    }
  }
  std::string text;
  for (const auto& row : table) {
    for (int column = 0; column < isize(widths); ++column) {
      const std::string padding(widths[column] - width_of(row[column]), ' ');
      text += numeric[column] ? padding + row[column] : row[column] + padding;
      text += "  ";
    }
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

std::string figure(double value) {
  const int decimals = value >= 1000 ? 0 : value >= 100 ? 1 : value >= 1 ? 2 : value >= 0.1 ? 3 : 4;
  return fmt::format("{:.{}f}", value, decimals);
}

std::vector<std::string> remarks_on(const Findings& findings) {
  std::vector<std::string> remarks;
  if (basis(findings) != "measured") {
    remarks.push_back(
        fmt::format("The gaps are to proven bounds: no plan is under {} ms or over {} frames/s.",
                    figure(findings.bounds.latency_ms),
                    figure(1000 / std::max(findings.bounds.period_ms, 1e-9))));
    for (int i = 0; i < isize(findings.front); ++i) {
      const std::vector<std::string> ends = findings.ends_at(i);
      if (ends.empty()) continue;
      remarks.push_back(fmt::format("{}.json: {}", ends.front(),
                                    bottleneck(findings.table, *findings.front[i].plan)));
    }
  }
  if (!findings.table.origin.energy.empty()) {
    remarks.push_back(
        fmt::format("Energies are predicted from powers {}.", findings.table.origin.energy));
  }
  for (const std::string& note : findings.notes) remarks.push_back("Note: " + note);
  return remarks;
}

Table table_of(const Findings& findings) {
  const bool measured = basis(findings) == "measured";
  const bool with_energy = findings.table.knows_energy();
  Table table = {{"file", "plan", "latency ms", "frames/s"}};
  if (with_energy) table[0].insert(table[0].end(), {"mJ/frame", "W"});
  table[0].insert(table[0].end(), {"latency gap", "period gap"});
  if (measured)
    table = {
        {"file", "plan", "p50 ms", "p99 ms", "frames/s", "spread", "latency error", "fps error"}};
  if (measured && with_energy) table[0].emplace_back("mJ/frame");
  const auto add = [&](const std::string& file, const Entry& entry) {
    table.push_back(measured ? measured_cells(entry)
                             : predicted_cells(entry, findings.bounds, with_energy));
    if (measured && with_energy)
      table.back().push_back(entry.plan ? figure(entry.plan->predicted.energy_mj.value_or(0))
                                        : "-");
    const std::string name = entry.baseline.empty() ? entry.name
                             : entry.plan ? fmt::format("{} ({})", entry.baseline, entry.name)
                                          : entry.baseline;
    table.back().insert(table.back().begin(), {file, name});
  };
  for (int i = 0; i < isize(findings.front); ++i) {
    const std::vector<std::string> ends = findings.ends_at(i);
    add(ends.empty() ? plan_file_name(i) : fmt::format("{}.json", fmt::join(ends, ".json, ")),
        findings.front[i]);
  }
  if (findings.nearest) add("(nearest)", *findings.nearest);
  for (const Entry& entry : findings.others)
    add(entry.baseline.empty() ? "(not kept)" : "(baseline)", entry);
  return table;
}

}  // namespace parapipe
