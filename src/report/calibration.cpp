#include "report/calibration.h"

#include <fmt/ranges.h>

#include <cmath>
#include <span>

#include "base/text.h"
#include "report/table.h"

namespace parapipe {
namespace {

std::string title_of(const Accuracy& accuracy) {
  if (accuracy.figure == "fps") return "frames/s";
  return accuracy.figure == "watts" ? "power, W" : "latency, ms";
}

std::string error_cell(const std::optional<double>& error) {
  return error ? percentage(*error) : "-";
}

Json accuracy_json(const Accuracy& accuracy) {
  const auto error_json = [](const std::optional<double>& error) {
    return error ? Json(rounded(*error, 4)) : Json();
  };
  return {{"runs", accuracy.points.size()},
          {"held_out_by", accuracy.group},
          {"groups", accuracy.group_count},
          {"before", error_json(accuracy.error_before)},
          {"fitted", error_json(accuracy.error_fitted)},
          {"held_out", error_json(accuracy.error_held_out)}};
}

std::vector<std::string> notes_on(const Calibration& calibration) {
  constexpr size_t kMostLinesNamed = 20;
  std::vector<std::string> notes;
  if (const std::span lines = calibration.suspect_lines; !lines.empty()) {
    notes.push_back(fmt::format(
        "the fit all but ignores {} far from the rest, which the errors above include: {} {}{}",
        counted(isize(lines), "run"), lines.size() > 1 ? "lines" : "line",
        fmt::join(lines.first(std::min(lines.size(), kMostLinesNamed)), ", "),
        lines.size() > kMostLinesNamed ? ", ..." : ""));
  }
  if (!calibration.accuracies.front().error_held_out) {
    notes.emplace_back("all the runs are of one plan, so none could be held out to test the fit");
  }
  for (const Accuracy& accuracy : calibration.accuracies) {
    const auto is_unpredicted = [](const Accuracy::Point& point) { return !point.held_out; };
    const auto left_out = static_cast<int>(std::ranges::count_if(accuracy.points, is_unpredicted));
    if (left_out == 0 || !accuracy.error_held_out) continue;
    notes.push_back(fmt::format(
        "the held-out error of power leaves out {} on processors whose power no other run shows",
        counted(left_out, "run")));
  }
  if (!calibration.unused.empty()) {
    notes.push_back(fmt::format("no run uses {}, whose costs stay as they were",
                                quoted_list(calibration.unused)));
  }
  if (!calibration.without_energy.empty()) {
    notes.push_back(fmt::format("`plan` cannot save energy until a run with watts has used {}",
                                quoted_list(calibration.without_energy)));
  }
  return notes;
}

/// The sizes of one panel of the plot, in pixels.
constexpr int kPanelSide = 300;
constexpr int kPanelMargin = 55;
constexpr int kPanelWidth = kPanelSide + 2 * kPanelMargin;

/// Both axes have the same logarithmic scale, so equal errors are equally far from the diagonal.
std::string panel_svg(const Accuracy& accuracy) {
  const auto predicted = [&](const Accuracy::Point& point) {
    return accuracy.error_held_out ? point.held_out : point.fitted;
  };
  double least = kInfinity;
  double most = 0;
  for (const Accuracy::Point& point : accuracy.points) {
    least = std::min({least, point.measured, predicted(point).value_or(least)});
    most = std::max({most, point.measured, predicted(point).value_or(most)});
  }
  constexpr double kRoomAround = 1.1;
  const double origin = std::log(least / kRoomAround);
  const double span = std::log(most * kRoomAround) - origin;
  const auto along = [&](double value) { return kPanelSide * (std::log(value) - origin) / span; };

  std::string svg = fmt::format(
      R"svg(<text x="{1}" y="-14" font-weight="bold">{2}: {3} off, {4}</text>
<text x="{1}" y="{5}">measured</text><text transform="translate(-42 {1}) rotate(-90)">predicted</text>
<path d="M0 0H{0}V{0}H0ZM0 {0}L{0} 0" fill="none" stroke="gray"/>
)svg",
      kPanelSide, kPanelSide / 2, title_of(accuracy),
      percentage(accuracy.error_held_out.value_or(accuracy.error_fitted)),
      accuracy.error_held_out ? "held out" : "fitted", kPanelSide + 36);

  constexpr int kTicks = 5;
  for (int tick = 0; tick < kTicks; ++tick) {
    const double value = rounded(least * std::pow(most / least, tick / (kTicks - 1.0)), 2);
    svg += fmt::format(
        R"(<text x="{0:.1f}" y="{1}">{2:g}</text><text x="-20" y="{3:.1f}">{2:g}</text>)",
        along(value), kPanelSide + 17, value, kPanelSide - along(value) + 4);
  }
  for (const Accuracy::Point& point : accuracy.points) {
    if (!predicted(point)) continue;
    svg += fmt::format(
        "\n<circle cx=\"{:.1f}\" cy=\"{:.1f}\" r=\"2.5\" fill=\"#1f6fd0\" opacity=\".5\">"
        "<title>line {}</title></circle>",
        along(point.measured), kPanelSide - along(predicted(point).value()), point.line);
  }
  return svg;
}

}  // namespace

Rendering render_calibration(const Calibration& calibration, const Path& costs, const Path& plot) {
  const std::vector<std::string> notes = notes_on(calibration);
  Json document = {{"file", costs.string()}, {"runs", calibration.run_count}};
  if (!plot.empty()) document["plot"] = plot.string();

  Table rows = {{"figure", "held out by", "runs", "before", "fitted", "held out"}};
  for (const Accuracy& accuracy : calibration.accuracies) {
    document["rmspe"][accuracy.figure] = accuracy_json(accuracy);
    rows.push_back({title_of(accuracy), counted(accuracy.group_count, accuracy.group),
                    std::to_string(accuracy.points.size()), error_cell(accuracy.error_before),
                    error_cell(accuracy.error_fitted), error_cell(accuracy.error_held_out)});
  }
  document["suspect_lines"] = calibration.suspect_lines;
  document["notes"] = notes;

  std::string text =
      fmt::format("Fitted to {}. These are root mean square percentage errors.\n\n{}\n",
                  counted(calibration.run_count, "run"), to_text(rows));
  if (calibration.accuracies.front().error_held_out) {
    text +=
        "\"Held out\" is the error to expect of other plans: each run is predicted by a fit "
        "without it.\n";
  }
  for (const std::string& note : notes) text += fmt::format("Note: {}\n", note);
  if (!plot.empty()) text += fmt::format("\nPredicted against measured is in {}\n", plot.string());
  text += fmt::format("Next:\n  parapipe plan {} -o out\n", shell_word(costs));
  return {std::move(document), std::move(text), std::move(rows)};
}

std::string calibration_plot(const Calibration& calibration) {
  std::string svg = fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="{}" height="{}" font-family="sans-serif" )"
      R"(font-size="12" text-anchor="middle"><rect width="100%" height="100%" fill="white"/>)",
      kPanelWidth * calibration.accuracies.size(), kPanelWidth);
  for (int left = kPanelMargin; const Accuracy& accuracy : calibration.accuracies) {
    svg += fmt::format("\n<g transform=\"translate({} {})\">{}</g>", left, kPanelMargin,
                       panel_svg(accuracy));
    left += kPanelWidth;
  }
  return svg + "\n</svg>\n";
}

}  // namespace parapipe
