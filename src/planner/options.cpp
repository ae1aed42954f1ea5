#include "planner/options.h"

#include <fmt/ranges.h>

#include <map>
#include <sstream>

#include "base/environment.h"
#include "base/text.h"

namespace parapipe {
namespace {

/// By what fraction `value` is over `limit`. A figure that equals its limit when printed meets it.
double over(double value, double limit) {
  return value > limit * (1 + 1e-9) ? value / std::max(limit, 1e-12) - 1 : 0;
}

/// PARAPIPE_WITHOUT names the techniques that an ablation turns off, as in "splits,ilp".
SearchSwitches switches_from_environment() {
  static const std::map<std::string, bool SearchSwitches::*> by_name = {
      {"branches", &SearchSwitches::branches},
      {"ilp", &SearchSwitches::ilp},
      {"splits", &SearchSwitches::splits}};

  SearchSwitches use;
  std::istringstream names(environment_variable("PARAPIPE_WITHOUT"));
  for (std::string name; std::getline(names, name, ',');) {
    if (!by_name.contains(name)) {
      refuse("PARAPIPE_WITHOUT may list 'branches', 'ilp' and 'splits', and not '{}'", name);
    }
    use.*by_name.at(name) = false;
  }
  return use;
}

}  // namespace

double Limits::excess(const Prediction& figures) const {
  return over(min_fps, figures.fps) + over(figures.latency_ms, max_latency_ms) +
         over(figures.power_w(), max_power_w) + over(figures.cpu_cores(min_fps), max_cpu_cores);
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
  if (over(figures.cpu_cores(min_fps), max_cpu_cores) > 0) {
    missed.push_back(fmt::format("use of {:.3g} cores is over --max-cpu {:g}",
                                 figures.cpu_cores(min_fps), max_cpu_cores));
  }
  return fmt::format("{}", fmt::join(missed, ", and "));
}

SearchOptions search_options(const std::string& mode, const std::string& mapper,
                             double time_limit_s, std::optional<double> min_fps,
                             std::optional<double> max_latency_ms,
                             std::optional<double> max_power_w) {
  const auto choose = [](const char* what, const auto& names, const std::string& name) {
    if (contains(names, name)) return index_of(names, name);
    refuse("there is no {} '{}'{}", what, name, suggestion(name, {names.begin(), names.end()}));
  };
  const auto positive = [](const char* what, std::optional<double> value, double absent) {
    if (value && !(*value > 0 && *value < kInfinity)) {
      refuse("the {} must be above 0, not {}", what, *value);
    }
    return value.value_or(absent);
  };

  SearchOptions options;
  options.mode = static_cast<Mode>(choose("mode", kModeNames, mode));
  options.mapper = static_cast<Mapper>(choose("mapper", kMapperNames, mapper));
  options.limits = {positive("least frame rate", min_fps, 0),
                    positive("longest latency", max_latency_ms, kInfinity),
                    positive("most power", max_power_w, kInfinity)};
  options.time_limit_s = positive("time limit", time_limit_s, 0);
  options.deadline = Deadline::in_ms(1000 * options.time_limit_s);
  options.settings.use = switches_from_environment();
  return options;
}

}  // namespace parapipe
