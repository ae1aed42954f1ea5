#include "tuner/comparison.h"

#include "tuner/planning.h"

namespace parapipe {
namespace {

std::vector<std::pair<Mode, Mapper>> searches_to_compare(const SearchOptions& options) {
  std::vector<std::pair<Mode, Mapper>> searches;
  for (int m = 0; m < isize(kModeNames); ++m) {
    const auto mode = static_cast<Mode>(m);
    if (options.mode != Mode::kAuto && options.mode != mode) continue;

    const bool is_about_mappers = mode == Mode::kParaOnly || is_hybrid_mode(mode);
    if (!is_about_mappers || options.mapper != Mapper::kAuto) {
      searches.emplace_back(mode, options.mapper);
      continue;
    }
    for (int i = 0; i < isize(kMapperNames); ++i)
      searches.emplace_back(mode, static_cast<Mapper>(i));
  }
  return searches;
}

std::vector<std::string> aims_of(Mode mode) {
  if (mode == Mode::kAuto) return {"latency", "throughput"};
  return {mode == Mode::kParaOnly || mode == Mode::kHybridLatency ? "latency" : "throughput"};
}

}  // namespace

std::vector<ComparedPlan> compare_searches(const CostTable& table, const SearchOptions& options) {
  const std::vector<std::pair<Mode, Mapper>> searches = searches_to_compare(options);
  SearchOptions search = options;
  search.time_limit_s /= isize(searches);
  search.progress = {};

  std::vector<ComparedPlan> compared;
  for (int left = isize(searches); const auto& [mode, mapper] : searches) {
    throw_if_interrupted();
    ComparedPlan row{.mode = std::string(kModeNames[static_cast<int>(mode)])};
    if (mode != Mode::kPipeOnly) row.mapper = kMapperNames[static_cast<int>(mapper)];
    options.progress("searching {}{}{}", row.mode, row.mapper.empty() ? "" : " with ", row.mapper);

    search.mode = mode;
    search.mapper = mapper;
    search.deadline = options.deadline.share(1.0 / left--);
    const double began_ms = now_ms();
    TuneResult result;
    try {
      result = plan_from_costs(table, search);
    } catch (const Interrupted&) {
      throw;
    } catch (const Error& error) {
      row.problem = error.what();
    }
    row.search_s = (now_ms() - began_ms) / 1000;
    row.was_cut_short = result.was_cut_short;

    for (const std::string& aim : aims_of(mode)) {
      row.aim = aim;
      for (const ScoredPlan& plan : result.front) {
        if (contains(plan.ends, aim)) row.best = plan;
      }
      compared.push_back(row);
    }
  }
  return compared;
}

}  // namespace parapipe
