#include "formats/clock_domain.h"

#include <fmt/ranges.h>

#include <cmath>

namespace parapipe {

double mhz_of(const ClockDomain& domain, const Clocks& clocks) {
  const auto chosen = clocks.find(domain.name);
  return chosen == clocks.end() ? domain.top_mhz() : chosen->second;
}

int step_of(const std::vector<double>& steps_mhz, double mhz) {
  if (steps_mhz.empty()) return kNone;
  const auto distance = [&](double step_mhz) { return std::abs(step_mhz - mhz); };
  const double nearest_mhz = std::ranges::min(steps_mhz, {}, distance);
  return distance(nearest_mhz) < 1 ? index_of(steps_mhz, nearest_mhz) : kNone;
}

bool lowers_a_clock(const Clocks& clocks, const std::vector<ClockDomain>& domains) {
  return std::ranges::any_of(domains, [&](const ClockDomain& domain) {
    return mhz_of(domain, clocks) < domain.top_mhz();
  });
}

std::vector<double> unit_shares(const ClockDomain& domain,
                                const std::vector<Processor>& processors) {
  const auto is_held = [&](const std::string& unit) { return contains(domain.units, unit); };
  std::vector<double> shares;
  shares.reserve(processors.size());
  for (const Processor& processor : processors) {
    const auto held = static_cast<double>(std::ranges::count_if(processor.units, is_held));
    shares.push_back(held / isize(processor.units));
  }
  return shares;
}

std::string describe(const Clocks& clocks) {
  std::vector<std::string> parts;
  for (const auto& [name, mhz] : clocks) parts.push_back(fmt::format("{} {:g}", name, mhz));
  return fmt::format("{}", fmt::join(parts, ", "));
}

}  // namespace parapipe
