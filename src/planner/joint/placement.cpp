#include "planner/joint/placement.h"

#include <map>

#include "planner/joint/first_placements.h"

namespace parapipe {
namespace {

constexpr int kMostFineness = 12;
/// The factor by which each step of fineness shortens the tasks.
constexpr double kFinerFactor = 0.7;

/// A stream that has next to no time to spare is taken to have this fraction of its deadline.
constexpr double kLeastSlack = 0.05;

/// If no lane can keep a stream's deadline, it may have so many of the quickest.
constexpr int kFewestUsableLanes = 4;

/// These weights only decide between placements that are otherwise equal.
constexpr double kWeightOfLatency = 1e-4;
constexpr double kWeightOfATask = 1e-6;
/// Where a stream takes what is left, giving it more comes before saving energy or CPU time.
constexpr double kWeightOfCostBesideThroughput = 0.01;

/// While annealing, a shortfall counts for so much more than the same fraction of the cost.
constexpr double kWeightOfShortfall = 3;

/// How far a figure is over its limit, as a logarithm. An error of rounding does not count.
double log_excess(double value, double limit) {
  return value > limit * (1 + 1e-6) ? std::log(value / limit) : 0;
}

}  // namespace

double shortfall_of(const StreamSpec& stream, const StreamForecast& forecast) {
  const double allowed_ms = std::min(forecast.allowed_ms, stream.deadline_ms.value_or(kInfinity));
  return log_excess(forecast.worst_ms, allowed_ms) + log_excess(forecast.occupancy, 1);
}

Placer::Placer(const Workload& streams, std::vector<LaneStock*> stocks, int unit_count,
               const Limits& limits, bool minimises_energy)
    : streams_(streams),
      stocks_(std::move(stocks)),
      unit_count_(unit_count),
      limits_(limits),
      minimises_energy_(minimises_energy) {
  for (int s = 0; s < isize(streams); ++s) {
    const LaneStock& stock = *stocks_[s];
    const auto latency_ms = [&](int lane) { return stock[lane].unloaded_latency_ms; };
    std::vector<int> lanes = indices(stock.size());
    std::ranges::stable_sort(lanes, {}, latency_ms);

    const double deadline_ms = streams[s].deadline_ms.value_or(kInfinity);
    const auto quick_enough = std::ranges::count_if(
        lanes, [&](int lane) { return log_excess(latency_ms(lane), deadline_ms) == 0; });
    lanes.resize(quick_enough > 0 ? quick_enough : std::min(kFewestUsableLanes, stock.size()));
    usable_.push_back(std::move(lanes));
  }
  starts_ = first_placements(streams, stocks_, usable_, unit_count);
}

/// The least time to spare among the more urgent streams that use any of these units.
double Placer::tolerable_wait_ms(const Placement& placement, int stream,
                                 const UnitSet& units) const {
  const auto allowed_ms = [&](int s) { return pace_of(streams_[s], 1).allowed_ms; };
  double least_ms = kInfinity;
  for (int other = 0; other < isize(placement); ++other) {
    if (allowed_ms(other) >= allowed_ms(stream)) continue;
    for (const int lane : placement[other].lanes) {
      const CostedLane& costs = (*stocks_[other])[lane];
      if ((costs.units & units).none()) continue;
      const double slack_ms = allowed_ms(other) - costs.unloaded_latency_ms;
      least_ms = std::min(least_ms, std::max(slack_ms, kLeastSlack * allowed_ms(other)));
    }
  }
  return least_ms;
}

Assignment Placer::lanes_of(const Placement& placement) const {
  Assignment lanes(placement.size());
  for (int s = 0; s < isize(placement); ++s) {
    LaneStock& stock = *stocks_[s];
    const int fineness = placement[s].fineness;
    for (const int lane : placement[s].lanes) {
      const double most_ms = fineness == 0 ? kInfinity
                                           : tolerable_wait_ms(placement, s, stock[lane].units) *
                                                 std::pow(kFinerFactor, fineness - 1);
      lanes[s].push_back(&stock.with_tasks_within(lane, most_ms));
    }
  }
  return lanes;
}

Forecast Placer::forecast_of(const Placement& placement, const Demand& demand,
                             const SearchContext& budget, bool with_timeline) const {
  Forecast result =
      forecast(demand.streams, lanes_of(placement), {unit_count_, demand.slowdown, with_timeline});

  double lanes = 0;
  for (const StreamPlacement& placed : placement) lanes += isize(placed.lanes);
  const auto jobs = static_cast<double>(result.simulated_jobs);
  budget.charge(&WorkPrices::forecast_setup_per_lane, lanes);
  budget.charge(&WorkPrices::forecast_job, jobs);
  budget.charge(&WorkPrices::forecast_job_per_lane, jobs * lanes);
  return result;
}

Placer::Score Placer::score_of(const Placement& placement, const Demand& demand,
                               const SearchContext& budget) const {
  const Forecast result = forecast_of(placement, demand, budget);
  const Assignment lanes = lanes_of(placement);

  Score score{.shortfall = log_excess(result.cpu_cores, limits_.max_cpu_cores) +
                           log_excess(result.power_w(), limits_.max_power_w)};
  // A large overload counts for more than several small ones, or one stream would be given up.
  for (const double load : result.reserved_loads) {
    score.shortfall += log_excess(load, 1) * load * load;
    score.strain += load * load / unit_count_;
  }
  score.strain = std::sqrt(score.strain);

  constexpr double kNearlyNothing = 1e-9;
  score.cost =
      std::log((minimises_energy_ ? result.active_w.value() : result.cpu_cores) + kNearlyNothing);
  if (std::ranges::any_of(streams_, [](const StreamSpec& stream) { return stream.fps == 0; })) {
    score.cost *= kWeightOfCostBesideThroughput;
  }

  for (int s = 0; s < isize(placement); ++s) {
    const StreamForecast& stream = result.streams[s];
    score.shortfall += shortfall_of(demand.streams[s], stream);
    if (streams_[s].fps == 0) score.cost -= std::log(stream.fps + kNearlyNothing);
    score.cost += kWeightOfLatency * std::log(stream.worst_ms + kNearlyNothing);
    for (const CostedLane* lane : lanes[s]) score.cost += kWeightOfATask * isize(lane->tasks);
  }
  return score;
}

bool Placer::meets(const Placement& placement, const Demand& demand,
                   const SearchContext& budget) const {
  if (score_of(placement, demand, budget).shortfall > 0) return false;

  // Quicker tasks can make a frame later, if one of them begins just before that frame comes.
  return demand.slowdown == 1 || score_of(placement, {demand.streams}, budget).shortfall == 0;
}

/// Quick lanes are drawn more often than slow ones.
int Placer::random_lane(int stream, std::mt19937& random) const {
  const std::vector<int>& lanes = usable_[stream];
  const int among =
      random_below(random, 2) == 0 ? isize(lanes) : 1 + random_below(random, lanes.size());
  return lanes[random_below(random, among)];
}

void Placer::change_stream(int stream, StreamPlacement& placed, std::mt19937& random) const {
  const LaneStock& stock = *stocks_[stream];
  std::vector<int>& lanes = placed.lanes;
  const auto add_lane = [&] {
    const int added = random_lane(stream, random);
    std::erase_if(lanes, [&](int lane) { return (stock[lane].units & stock[added].units).any(); });
    lanes.insert(lanes.begin() + random_below(random, lanes.size() + 1), added);
  };
  const auto remove_lane = [&] { lanes.erase(lanes.begin() + random_below(random, lanes.size())); };

  const int kind = random_below(random, 100);
  if (kind < 30) {
    lanes = {random_lane(stream, random)};
  } else if (kind < 50) {
    add_lane();
  } else if (kind < 65) {
    remove_lane();
    if (lanes.empty() || random_below(random, 2) == 0) add_lane();
  } else if (kind < 72 && !stock.front().empty()) {
    lanes = stock.front()[random_below(random, stock.front().size())];
  } else if (kind < 90) {
    placed.fineness =
        std::clamp(placed.fineness + 2 * random_below(random, 2) - 1, 0, kMostFineness);
  } else {
    placed.fineness = random_below(random, kMostFineness + 1);
  }
}

/// One stream often cannot move unless another makes way, so a move may change several.
void Placer::change(Placement& placement, std::mt19937& random) const {
  do {
    const int stream = random_below(random, placement.size());
    change_stream(stream, placement[stream], random);
  } while (random_below(random, 3) == 0);
}

Placer::Score Placer::anneal(Placement& best, const Demand& demand, bool stops_once_met,
                             const SearchContext& budget) const {
  const WorkloadSettings& settings = budget.settings().workloads;
  const int moves = settings.moves_per_stream * isize(best);

  // Several placements may come to the same lanes, since cutting leaves short tasks as they are.
  std::map<Assignment, Score> known;
  const auto scored = [&](const Placement& placement) {
    const auto [entry, is_new] = known.try_emplace(lanes_of(placement));
    if (is_new) entry->second = score_of(placement, demand, budget);
    return entry->second;
  };
  const auto height = [&](const Score& score) {
    return kWeightOfShortfall * score.shortfall + (stops_once_met ? score.strain : score.cost);
  };

  Score least = scored(best);
  if (least.shortfall == 0 && !meets(best, demand, budget)) least.shortfall = kInfinity;
  int fruitless = 0;
  const auto keep_if_best = [&](const Placement& placement) {
    const Score score = scored(placement);
    if (score < least && (score.shortfall > 0 || meets(placement, demand, budget))) {
      if (height(score) < height(least) - kWeightOfLatency) fruitless = -1;
      least = score;
      best = placement;
    }
    return height(score);
  };
  const auto is_done = [&] {
    return (stops_once_met && least.shortfall == 0) || budget.should_stop();
  };
  for (const Placement& start : starts_) keep_if_best(start);

  // Every other run goes on from the best so far, and the rest begin afresh.
  for (int run = 0; fruitless < settings.fruitless_runs && !is_done(); ++run, ++fruitless) {
    Placement current = run % 2 == 0 ? best : starts_[(run / 2 + 1) % starts_.size()];
    double current_height = height(scored(current));
    const double work_ms = budget.work_left_ms();

    for (int move = 0; move < moves && !is_done(); ++move) {
      Placement changed = current;
      change(changed, budget.random());
      const double changed_height = keep_if_best(changed);

      // A run cools down over its moves, or over the work that is left if that ends sooner.
      const double heat = std::min(1 - 1.0 * move / moves,
                                   work_ms < kInfinity ? budget.work_left_ms() / work_ms : 1);
      if (changed_height >
          current_height + random_allowance(budget.random(), heat * settings.temperature))
        continue;
      current = std::move(changed);
      current_height = changed_height;
    }
  }
  return least;
}

bool Placer::repair(Placement& placement, const Demand& demand, const SearchContext& budget) const {
  return anneal(placement, demand, /*stops_once_met=*/true, budget).shortfall == 0;
}

void Placer::economise(Placement& placement, const Demand& demand,
                       const SearchContext& budget) const {
  anneal(placement, demand, /*stops_once_met=*/false, budget);
}

}  // namespace parapipe
