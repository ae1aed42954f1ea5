#include "search/options.h"

#include <fmt/ranges.h>

namespace parapipe {
namespace {

/// By what fraction `value` is over `limit`. A figure that equals its limit when printed meets it.
double over(double value, double limit) {
  return value > limit * (1 + 1e-9) ? value / std::max(limit, 1e-12) - 1 : 0;
}

}  // namespace

double Limits::excess(const Prediction& figures) const {
  return over(min_fps, figures.fps) + over(figures.latency_ms, max_latency_ms) +
         over(figures.power_w(), max_power_w);
}

std::string Limits::misses(const Prediction& figures) const {
  std::vector<std::string> missed;
  if (over(min_fps, figures.fps) > 0) {
    missed.push_back(fmt::format("{:.4g} frames/s is under --min-fps {:g}", figures.fps, min_fps));
  }
  if (over(figures.latency_ms, max_latency_ms) > 0) {
    missed.push_back(
        fmt::format("{:.4g} ms is over --max-latency {:g}", figures.latency_ms, max_latency_ms));
  }
  if (over(figures.power_w(), max_power_w) > 0) {
    missed.push_back(
        fmt::format("{:.4g} W is over --max-power {:g}", figures.power_w(), max_power_w));
  }
  return fmt::format("{}", fmt::join(missed, ", and "));
}

}  // namespace parapipe
