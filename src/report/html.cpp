#include "report/html.h"

#include "report/table.h"

namespace parapipe {
namespace {

constexpr const char* kStyle = R"(
body { font: 15px/1.5 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem; }
h1 { font-size: 1.4rem; overflow-wrap: anywhere; }
svg { width: 100%; max-width: 44rem; font-size: 13px; }
svg line { stroke: #8884; }
svg text { fill: currentColor; }
.front { fill: #1f77d0; }
.other { fill: none; stroke: #d2691e; stroke-width: 2; }
.scroll { overflow-x: auto; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: .25rem .6rem; border-bottom: 1px solid #8884; text-align: right; }
tr > :nth-child(-n + 2) { text-align: left; }
)";

std::string escaped(std::string_view text) {
  std::string safe;
  for (const char c : text) {
    safe +=
        contains(std::string_view("<>&\"'"), c) ? fmt::format("&#{};", int{c}) : std::string(1, c);
  }
  return safe;
}

/// A round distance between grid lines, of which about five reach `most`.
double grid_step(double most) {
  const double rough = std::max(most, 1e-9) / 5;
  const double decade = std::pow(10, std::floor(std::log10(rough)));
  return decade * (rough > 5 * decade ? 10 : rough > 2 * decade ? 5 : 2);
}

std::string plot(const Findings& findings) {
  constexpr double kLeft = 70, kRight = 680, kTop = 15, kBottom = 340;
  std::vector<Entry> entries = findings.front;
  entries.insert(entries.end(), findings.others.begin(), findings.others.end());
  const std::vector<Prediction> points = figures_of(entries);
  const double slowest_ms = std::ranges::max(points, {}, &Prediction::latency_ms).latency_ms;
  const double most_fps = std::ranges::max(points, {}, &Prediction::fps).fps;
  const double step_ms = grid_step(slowest_ms);
  const double step_fps = grid_step(most_fps);
  const int columns = 1 + static_cast<int>(slowest_ms / step_ms);
  const int rows = 1 + static_cast<int>(most_fps / step_fps);
  const auto x = [&](double ms) { return kLeft + (kRight - kLeft) * ms / (columns * step_ms); };
  const auto y = [&](double fps) { return kBottom - (kBottom - kTop) * fps / (rows * step_fps); };

  std::string svg =
      R"(<svg viewBox="0 0 700 390" role="img" aria-label="Frame rate against latency">)";
  for (int i = 0; i <= columns; ++i) {
    svg += fmt::format(R"(<line x1="{0:.1f}" x2="{0:.1f}" y1="{1}" y2="{2}"/>)"
                       R"(<text x="{0:.1f}" y="358" text-anchor="middle">{3:g}</text>)",
                       x(i * step_ms), kTop, kBottom, i * step_ms);
  }
  for (int i = 0; i <= rows; ++i) {
    svg += fmt::format(R"(<line y1="{0:.1f}" y2="{0:.1f}" x1="{1}" x2="{2}"/>)"
                       R"(<text x="62" y="{0:.1f}" dy="4" text-anchor="end">{3:g}</text>)",
                       y(i * step_fps), kLeft, kRight, i * step_fps);
  }
  svg +=
      R"(<text x="375" y="382" text-anchor="middle">latency, ms</text>)"
      R"svg(<text transform="translate(14 178) rotate(-90)" text-anchor="middle">frames/s</text>)svg";
  for (int i = 0; i < isize(entries); ++i) {
    svg += fmt::format(
        R"(<circle class="{}" cx="{:.1f}" cy="{:.1f}" r="5"><title>{}</title></circle>)",
        i < isize(findings.front) ? "front" : "other", x(points[i].latency_ms), y(points[i].fps),
        escaped(entries[i].name));
  }
  return svg + "</svg>\n";
}

}  // namespace

std::string report_html(const Findings& findings) {
  std::string page = fmt::format(
      "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
      "<meta name=\"viewport\" content=\"width=device-width\">\n"
      "<meta name=\"color-scheme\" content=\"light dark\">\n"
      "<title>parapipe: {0}</title>\n<style>{1}</style>\n<h1>{0}</h1>\n"
      "<p>All figures are {2}. Dots are the Pareto front; rings are baselines and other "
      "plans.</p>\n"
      "{3}<div class=\"scroll\"><table>\n",
      escaped(findings.table.name), kStyle, escaped(basis(findings)), plot(findings));
  const Table table = table_of(findings);
  for (int row = 0; row < isize(table); ++row) {
    page += "<tr>";
    for (const std::string& cell : table[row]) {
      page += fmt::format("<{0}>{1}</{0}>", row == 0 ? "th" : "td", escaped(cell));
    }
    page += "</tr>\n";
  }
  page += "</table></div>\n";
  for (const std::string& remark : remarks_on(findings))
    page += fmt::format("<p>{}</p>\n", escaped(remark));
  return page + "</html>\n";
}

}  // namespace parapipe
