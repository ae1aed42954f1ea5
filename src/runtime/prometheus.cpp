// prometheus_text() of <parapipe/stats.h>, in version 0.0.4 of the exposition format.
#include <parapipe/stats.h>

#include <functional>

#include "base/text.h"

namespace parapipe {
namespace {

std::string label(std::string_view name, const std::string& value) {
  std::string escaped;
  for (const char character : valid_utf8(value)) {
    if (character == '\\' || character == '"' || character == '\n') escaped += '\\';
    escaped += character == '\n' ? 'n' : character;
  }
  return fmt::format("{}=\"{}\"", name, escaped);
}

/// Writes one family of metrics after another, since the lines of each must stand together.
class MetricsWriter {
 public:
  explicit MetricsWriter(const std::vector<Stats>& streams) : streams_(streams) {}

  /// `figure` is a member of Stats.
  template <typename Member>
  void for_streams(const char* name, const char* type, Member figure, const char* help) {
    begin(name, type, help);
    for (const Stats& stats : streams_) add(name, stats, "", std::invoke(figure, stats));
  }

  /// `figure` is a member of UnitStats.
  template <typename Member>
  void for_units(const char* name, const char* type, Member figure, const char* help) {
    begin(name, type, help);
    for (const Stats& stats : streams_) {
      for (const UnitStats& unit : stats.units) {
        add(name, stats, label("unit", unit.name), std::invoke(figure, unit));
      }
    }
  }

  void latencies() {
    begin("latency_seconds", "summary", "From handing a frame in until its result is ready.");
    for (const Stats& stats : streams_) {
      for (const auto& [quantile, ms] :
           {std::pair("0.5", stats.p50_ms), {"0.95", stats.p95_ms}, {"0.99", stats.p99_ms}}) {
        if (ms) add("latency_seconds", stats, label("quantile", quantile), *ms / 1000);
      }
      add("latency_seconds_sum", stats, "", stats.total_latency_ms / 1000);
      add("latency_seconds_count", stats, "", stats.frames);
    }
  }

  void plans() {
    begin("plan_info", "gauge", "The plan that the latest frame was given.");
    for (const Stats& stats : streams_) add("plan_info", stats, label("plan", stats.plan), 1);
  }

  const std::string& text() const { return text_; }

 private:
  void begin(const char* name, const char* type, const char* help) {
    text_ += fmt::format("# HELP parapipe_{0} {1}\n# TYPE parapipe_{0} {2}\n", name, help, type);
  }

  void add(const char* name, const Stats& stats, const std::string& other_label,
           std::optional<double> value) {
    if (!value) return;
    text_ += fmt::format("parapipe_{}{{{}{}{}}} {}\n", name, label("stream", stats.stream),
                         other_label.empty() ? "" : ",", other_label, *value);
  }

  const std::vector<Stats>& streams_;
  std::string text_;
};

}  // namespace

std::string prometheus_text(const std::vector<Stats>& streams) {
  MetricsWriter writer(streams);
  writer.for_streams("submitted_total", "counter", &Stats::submitted, "Frames handed in.");
  writer.for_streams("frames_total", "counter", &Stats::frames, "Frames that gave outputs.");
  writer.for_streams("failed_total", "counter", &Stats::failed, "Frames that failed.");
  writer.for_streams("dropped_total", "counter", &Stats::dropped, "Frames or results dropped.");
  writer.for_streams("missed_deadlines_total", "counter", &Stats::missed_deadlines,
                     "Frames whose outputs came after their deadline.");
  writer.latencies();
  writer.for_streams("drift_ratio", "gauge", &Stats::drift,
                     "The fraction by which recent tasks took longer than planned.");
  writer.for_units("unit_busy_seconds_total", "counter", &UnitStats::busy_s,
                   "The time for which the stream has held the unit.");
  writer.for_units("unit_load_ratio", "gauge", &UnitStats::load,
                   "The fraction of the last seconds for which the stream held the unit.");
  writer.for_units("unit_drift_ratio", "gauge", &UnitStats::drift,
                   "The fraction by which recent tasks on the unit took longer than planned.");
  writer.for_streams("plan_switches_total", "counter", &Stats::plan_switches, "Changes of plan.");
  writer.plans();
  return writer.text();
}

}  // namespace parapipe
