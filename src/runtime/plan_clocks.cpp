#include "runtime/plan_clocks.h"

#include <fmt/ranges.h>

#include <cmath>
#include <utility>

#include "platform/cpus.h"

namespace parapipe {
namespace {

std::vector<std::string> units_named(const std::string& name, const std::vector<Processor>& known) {
  if (const auto cpus = parse_cpu_name(name)) return cpu_processor(*cpus).units;
  const int p = index_of(names_of(known), name);
  return p == kNone || is_accelerator(known[p]) ? std::vector{name} : known[p].units;
}

bool is_known_highest(const ClockDomain& domain, double mhz) {
  return !domain.mhz.empty() && mhz == domain.top_mhz();
}

/// The domain's slowest part sets its pace. There must be a control.
double busy_mhz_of(const std::vector<ClockControl>& controls) {
  return std::ranges::min(controls, {}, &ClockControl::busy_mhz).busy_mhz();
}

std::string lack_of_control(const ClockDomain& domain, double mhz) {
  return fmt::format("the plan is for '{}' at {:g} MHz, but this machine shows no such clock",
                     domain.name, mhz);
}

}  // namespace

std::vector<ClockDomain> domains_of(const PlanFile& file, const Clocks& clocks,
                                    const std::vector<Processor>& known) {
  std::vector<ClockDomain> domains = file.recorded_domains();
  for (const auto& [name, mhz] : clocks) {
    if (file.recorded_domains().empty())
      domains.push_back({.name = name, .units = {name}, .devfreq = name});
  }

  // A cost table that was written by hand may have a whole cluster as one unit.
  for (ClockDomain& domain : domains) {
    for (const std::string& unit : std::exchange(domain.units, {})) {
      std::ranges::copy(units_named(unit, known), std::back_inserter(domain.units));
    }
  }
  return domains;
}

std::vector<std::string> clock_mismatches(const std::vector<ClockDomain>& domains,
                                          const Clocks& clocks) {
  std::vector<std::string> messages;
  for (const ClockDomain& domain : domains) {
    const double mhz = mhz_of(domain, clocks);
    const std::vector<ClockControl> controls = controls_of(clocks_root(), domain);
    if (controls.empty() && !is_known_highest(domain, mhz)) {
      messages.push_back(lack_of_control(domain, mhz));
    }

    const auto other = std::ranges::find_if(controls, [&](const ClockControl& control) {
      return std::abs(control.busy_mhz() - mhz) >= 1;
    });
    if (other == controls.end()) continue;
    messages.push_back(fmt::format(
        "the plan is for '{}' at {:g} MHz, but that runs at {:g} MHz, so its predictions do not "
        "hold; to set the clock, run: {}",
        domain.name, mhz, other->busy_mhz(), command_to_hold(controls, mhz)));
  }
  return messages;
}

std::unique_ptr<ClockHold> hold_clocks(const std::vector<ClockDomain>& domains,
                                       const Clocks& clocks) {
  std::vector<ClockHold::Setting> settings;
  for (const ClockDomain& domain : domains) {
    const double mhz = mhz_of(domain, clocks);
    const std::vector<ClockControl> controls = controls_of(clocks_root(), domain);
    if (controls.empty()) refuse("--set-clocks: {}", lack_of_control(domain, mhz));

    for (const ClockControl& control : controls) {
      const bool is_offered = control.lists_steps ? step_of(control.steps_mhz, mhz) != kNone
                                                  : mhz < control.top_mhz + 1;
      if (!is_offered) {
        refuse("--set-clocks: '{}' has no clock of {:g} MHz on this machine; it has {:g}",
               domain.name, mhz, fmt::join(control.steps_mhz, ", "));
      }
      settings.push_back({control, mhz});
    }
  }
  return std::make_unique<ClockHold>(settings);
}

Clocks clocks_in_force(const std::vector<ClockDomain>& domains, const Clocks& clocks,
                       const std::vector<Processor>& processors) {
  Clocks in_force;
  std::vector<std::string> units;
  for (const ClockDomain& domain : domains) {
    const double mhz = mhz_of(domain, clocks);
    const std::vector<ClockControl> controls = controls_of(clocks_root(), domain);
    if (controls.empty() && !is_known_highest(domain, mhz)) {
      refuse("--record cannot tell at which clocks the plan runs: {}",
             lack_of_control(domain, mhz));
    }
    in_force[domain.name] = controls.empty() ? mhz : busy_mhz_of(controls);
    units.insert(units.end(), domain.units.begin(), domain.units.end());
  }

  for (const ClockDomain& other : find_clock_domains(clocks_root(), processors)) {
    const bool is_own = std::ranges::find_first_of(other.units, units) != other.units.end();
    const auto is_lowered = [&](const ClockControl& control) {
      return std::ranges::any_of(control.steps_mhz,
                                 [&](double mhz) { return mhz > other.top_mhz(); });
    };
    if (!is_own && std::ranges::any_of(controls_of(clocks_root(), other), is_lowered)) {
      in_force[other.name] = other.top_mhz();
    }
  }
  return in_force;
}

}  // namespace parapipe
