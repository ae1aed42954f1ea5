#include "platform/thermal.h"

#include <chrono>
#include <cstdlib>
#include <thread>

namespace parapipe {
namespace {

constexpr double kMarginCelsius = 5;

/// The kernel gives temperatures in thousandths of a degree.
std::optional<double> read_celsius(const Path& path) {
  const std::optional<double> value = read_number(path);
  return value ? std::optional(*value / 1000) : std::nullopt;
}

/// Returns the zone's lowest trip point that slows or stops the chip. Trip points of the type
/// "active" only start a fan, and are ignored.
double throttling_celsius(const Path& zone) {
  double lowest = kInfinity;
  for (int trip = 0;; ++trip) {
    const auto type = read_if_present(zone / fmt::format("trip_point_{}_type", trip));
    if (!type) return lowest;
    const double celsius = read_celsius(zone / fmt::format("trip_point_{}_temp", trip)).value_or(0);
    if (!type->starts_with("active") && celsius > 0) lowest = std::min(lowest, celsius);
  }
}

}  // namespace

std::optional<HotZone> find_hot_zone(const Path& root) {
  for (const Path& zone : folders_in(root / "sys/class/thermal")) {
    const auto celsius = read_celsius(zone / "temp");
    if (!celsius || *celsius < throttling_celsius(zone) - kMarginCelsius) continue;
    const std::string name = read_line(zone / "type");
    return HotZone{name.empty() ? zone.filename().string() : name, *celsius};
  }
  return std::nullopt;
}

bool cool_down(const Deadline& deadline, const Progress& progress, const Path& root) {
  constexpr double kPollMs = 100;
  std::optional<HotZone> hot = find_hot_zone(root);
  if (hot) progress("{} is at {:.0f} C; letting it cool", hot->name, hot->celsius);
  for (; hot && !deadline.passed(); hot = find_hot_zone(root)) {
    std::this_thread::sleep_for(
        std::chrono::duration<double, std::milli>(std::min(kPollMs, deadline.remaining_ms())));
  }
  return !hot;
}

}  // namespace parapipe
