#include "formats/clock_file.h"

#include <fmt/ranges.h>

#include <cmath>

#include "base/text.h"

namespace parapipe {
namespace {

double read_mhz(const JsonValue& value) {
  const double mhz = value.amount();
  if (mhz < 1) value.refuse_here(fmt::format("a clock is at least 1 MHz, not {:g}", mhz));
  return mhz;
}

/// Most clocks are whole numbers, and are written so.
Json mhz_json(double mhz) { return mhz == std::floor(mhz) ? Json(std::llround(mhz)) : Json(mhz); }

double read_fraction(const JsonValue& value) {
  const double fraction = value.amount();
  if (fraction > 1) value.refuse_here("expected a fraction, from 0 to 1");
  return fraction;
}

/// The entries may also hold `other_fields`.
std::vector<ClockDomain> read_domains(const JsonValue& list,
                                      std::vector<std::string> other_fields) {
  std::vector<std::string>& fields = other_fields;
  fields.insert(fields.end(), {"name", "units", "mhz", "devfreq"});
  if (list.items().empty()) return {};

  NameIndex names("clock domain");
  NameIndex units("unit");
  std::vector<ClockDomain> domains;
  for (const JsonValue& entry : list.some_items(kMostUnits)) {
    entry.allow_only(fields);
    names.add(entry["name"]);
    ClockDomain domain{.name = entry["name"].text(), .devfreq = entry.text_or("devfreq", "")};
    for (const JsonValue& unit : entry["units"].some_items(kMostUnits)) {
      units.add(unit);
      domain.units.push_back(unit.text());
    }
    for (const JsonValue& mhz : entry["mhz"].some_items(kMostClockSteps)) {
      intern(domain.mhz, read_mhz(mhz));
    }
    std::ranges::sort(domain.mhz);
    domains.push_back(std::move(domain));
  }
  return domains;
}

void read_costs_of_domain(const JsonValue& entry, const CostTable& table, ClockDomain& domain) {
  const NameIndex units("unit", table.unit_names);
  for (const JsonValue& unit : entry["units"].items()) units.find(unit);

  domain.shares = unit_shares(domain, table.processors);
  if (const auto shares = entry.find("shares")) {
    const NameIndex processors("processor", names_of(table.processors));
    for (const auto& [name, share] : shares->fields()) {
      domain.shares[processors.find(name, share)] = read_fraction(share);
    }
  }
  domain.idle_w = entry.amount_or("idle_w", 0);
  if (const auto voltage = entry.find("low_voltage")) domain.low_voltage = read_fraction(*voltage);
}

}  // namespace

std::vector<ClockDomain> read_clock_domains(const JsonValue& list, const CostTable& table) {
  std::vector<ClockDomain> domains = read_domains(list, {"shares", "idle_w", "low_voltage"});
  double idle_w = 0;
  for (int d = 0; const JsonValue& entry : list.items()) {
    ClockDomain& domain = domains[d++];
    read_costs_of_domain(entry, table, domain);
    idle_w += domain.idle_w;
    if (tidy(idle_w) > table.idle_w) {
      entry["idle_w"].refuse_here(
          fmt::format("the domains' idle power is a part of the table's idle_w, which is only {:g}",
                      table.idle_w));
    }
  }
  return domains;
}

Json clock_domains_json(const CostTable& table) {
  Json list = recorded_domains_json(table.clocks);
  for (int d = 0; const ClockDomain& domain : table.clocks) {
    Json& entry = list[d++];
    const std::vector<double> usual = unit_shares(domain, table.processors);
    for (int p = 0; p < table.processor_count(); ++p) {
      if (domain.shares[p] != usual[p])
        entry["shares"][table.processors[p].name] = domain.shares[p];
    }
    if (domain.idle_w > 0) entry["idle_w"] = domain.idle_w;
    if (domain.low_voltage != ClockDomain::kUsualLowVoltage)
      entry["low_voltage"] = domain.low_voltage;
  }
  return list;
}

std::vector<ClockDomain> read_recorded_domains(const JsonValue& list) {
  return read_domains(list, {});
}

Json recorded_domains_json(const std::vector<ClockDomain>& domains) {
  Json list = Json::array();
  for (const ClockDomain& domain : domains) {
    Json entry = {{"name", domain.name}, {"units", domain.units}};
    for (const double mhz : domain.mhz) entry["mhz"].push_back(mhz_json(mhz));
    if (!domain.devfreq.empty()) entry["devfreq"] = domain.devfreq;
    list.push_back(std::move(entry));
  }
  return list;
}

Clocks read_clocks(const JsonValue& object) {
  Clocks clocks;
  for (const auto& [name, mhz] : object.fields()) clocks[name] = read_mhz(mhz);
  return clocks;
}

Clocks read_clocks(const JsonValue& object, const std::vector<ClockDomain>& domains) {
  std::vector<std::string> listed;
  listed.reserve(domains.size());
  for (const ClockDomain& domain : domains) listed.push_back(domain.name);
  const NameIndex names("clock domain", listed);

  Clocks clocks = read_clocks(object);
  for (auto& [name, mhz] : clocks) {
    if (domains.empty()) object.refuse_here(R"(the cost table has no "clocks")");
    const ClockDomain& domain = domains[names.find(name, object[name])];
    const int step = step_of(domain.mhz, mhz);
    if (step == kNone) {
      object[name].refuse_here(fmt::format("'{}' has no clock of {:g} MHz; it has {:g}", name, mhz,
                                           fmt::join(domain.mhz, ", ")));
    }
    mhz = domain.mhz[step];
  }
  return clocks;
}

Json clocks_json(const Clocks& clocks) {
  Json object = Json::object();
  for (const auto& [name, mhz] : clocks) object[name] = mhz_json(mhz);
  return object;
}

}  // namespace parapipe
